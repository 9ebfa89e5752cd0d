//! Scratch folders, and looking at files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

/// A temporary folder, removed when dropped.
pub struct Scratch(TempDir);

impl Scratch {
    /// Makes an empty folder.
    pub fn create() -> Self {
        Self(TempDir::with_prefix("granary-").unwrap())
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// A path inside the folder.
    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Writes a file inside the folder and returns its path.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.join(name);
        replace_file(&path, text);
        path
    }
}

/// Writes a file by renaming a finished one onto it, making its folders as needed.
pub fn replace_file(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let draft = path.with_added_extension("new");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, path).unwrap();
}

/// The relative paths of all files below `folder`, sorted. A missing folder has none.
pub fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_under(&entry.path()).iter().map(|file| format!("{name}/{file}")));
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}

/// The text of each file below `folder`, without those that go while it looks.
pub fn contents(folder: &Path) -> BTreeMap<String, String> {
    let read = |file: String| fs::read_to_string(folder.join(&file)).ok().map(|text| (file, text));
    files_under(folder).into_iter().filter_map(read).collect()
}

/// When a file, or a folder and everything in it, last changed in any way.
#[track_caller]
pub fn change_times(path: &Path) -> BTreeMap<PathBuf, (i64, i64)> {
    let metadata = fs::symlink_metadata(path).unwrap();
    let inside = fs::read_dir(path).into_iter().flatten().flat_map(|entry| change_times(&entry.unwrap().path()));
    inside.chain([(path.into(), (metadata.ctime(), metadata.ctime_nsec()))]).collect()
}

/// A file's permission bits.
#[track_caller]
pub fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// Reads one YAML document.
#[track_caller]
pub fn parse_yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("not YAML: {error}\n{text}"))
}

/// Reads a YAML file, or gives null if there is none.
pub(crate) fn read_yaml(path: &Path) -> Value {
    fs::read_to_string(path).map_or(Value::Null, |text| parse_yaml(&text))
}
