//! The manifest folder. Nothing outside it can be reached, through symlinks either.

use std::{
    collections::HashSet,
    fs::DirBuilder,
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::DirBuilderExt as _,
    path::{Path, PathBuf},
    time::SystemTime,
};

use cap_std::fs::{Dir, DirBuilderExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use cap_tempfile::TempFile;
use granary_render::{Manifest, file_instance};
use parking_lot::Mutex;
use rustix::fs::OFlags;

/// Manifests hold environment values, so others may not read them.
const FILE_MODE: u32 = 0o640;
const FOLDER_MODE: u32 = 0o750;

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    /// Retrying helps once the disk or the folder is mended.
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: io::Error },
    /// Retrying helps once the other installation has let go of it.
    #[error("{} belongs to the Granary installation {instance:?}: give each its own --manifest-dir", path.display())]
    OtherInstance { path: PathBuf, instance: String },
}

pub struct Folder {
    root: PathBuf,
    instance: String,
    /// The subfolders that have been cleared of what a crash left.
    swept: Mutex<HashSet<String>>,
}

impl Folder {
    pub fn new(root: PathBuf, instance: String) -> Self {
        Self { root, instance, swept: Mutex::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Puts a manifest at `path` in one step, unless it is there already. Says whether it wrote.
    ///
    /// There is no fsync: after a power cut, the next start compares every file with the store.
    pub fn write(&self, path: &str, manifest: &Manifest) -> Result<bool, FolderError> {
        let failed = |source| FolderError::Write { path: self.root.join(path), source };
        let text = manifest.file_text(&self.instance);
        let root = self.open().map_err(failed)?;
        self.sweep(&root, split(path).0);
        match read(&root, path, text.len()).map_err(failed)? {
            Some((found, true)) if found == text.as_bytes() => return Ok(false),
            Some((found, _)) => {
                if let Some(instance) = file_instance(&found).filter(|instance| *instance != self.instance) {
                    return Err(FolderError::OtherInstance {
                        path: self.root.join(path),
                        instance: instance.to_owned(),
                    });
                }
            }
            None => {}
        }
        replace(&root, path, text.as_bytes()).map_err(failed)?;
        Ok(true)
    }

    /// What the file at `path` holds, if it is a manifest's size.
    pub fn text(&self, path: &str) -> Option<String> {
        const LARGEST_MANIFEST: usize = 4 << 20;
        let root = self.open().ok()?;
        let size = usize::try_from(root.symlink_metadata(path).ok()?.len()).ok()?;
        let (found, _) = read(&root, path, size.min(LARGEST_MANIFEST)).ok()??;
        Some(String::from_utf8_lossy(&found).into_owned())
    }

    /// Removes the file at `path` if it is still this installation's. Says whether it did.
    pub fn remove(&self, path: &str, manifest: &Manifest) -> Result<bool, FolderError> {
        let text = manifest.file_text(&self.instance);
        let remove = || {
            let root = self.open()?;
            self.sweep(&root, split(path).0);
            let ours = read(&root, path, text.len())?
                .is_some_and(|(found, _)| found == text.as_bytes() || file_instance(&found) == Some(&self.instance));
            if ours {
                root.remove_file(path)?;
                // The ledger is about to forget the file, so a power cut must not bring it back.
                root.open(split(path).0)?.sync_all()?;
            }
            Ok(ours)
        };
        remove().map_err(|source| FolderError::Write { path: self.root.join(path), source })
    }

    /// Removes this installation's files that were written since a time, if `is_doomed` says so of their path.
    pub fn remove_own(&self, since: SystemTime, is_doomed: &dyn Fn(&str) -> bool) -> io::Result<()> {
        let (root, mut folders) = (self.open()?, vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in root.read_dir(format!("./{folder}"))? {
                let entry = entry?;
                let path = format!("{folder}{}", entry.file_name().to_string_lossy());
                if entry.file_type()?.is_dir() {
                    folders.push(path + "/");
                } else if is_doomed(&path)
                    && entry.metadata()?.modified()?.into_std() >= since
                    && self.is_own(&root, &path)
                {
                    root.remove_file(&path)?;
                }
            }
        }
        Ok(())
    }

    fn is_own(&self, root: &Dir, path: &str) -> bool {
        matches!(read(root, path, 0), Ok(Some((start, _))) if file_instance(&start) == Some(&self.instance))
    }

    /// A finished file has a UUID for a name just before it gets its own, and a crash can leave it so.
    /// This removes those on a subfolder's first use, and holds other writers off meanwhile.
    fn sweep(&self, root: &Dir, subfolder: &str) {
        let mut swept = self.swept.lock();
        if !swept.insert(subfolder.to_owned()) {
            return;
        }
        let entries = root.read_dir(subfolder).into_iter().flatten().flatten();
        for name in entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_uuid(name)) {
            let path = format!("{subfolder}/{name}");
            if self.is_own(root, &path) {
                root.remove_file(path).ok();
            }
        }
    }

    /// Opened for each use, since the folder may be deleted or mounted over at any time.
    pub fn open(&self) -> io::Result<Dir> {
        let open = || Dir::open_ambient_dir(&self.root, cap_std::ambient_authority());
        open().or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                return Err(error);
            }
            DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(&self.root)?;
            open()
        })
    }
}

/// Enough of a regular file to tell it from one of `expected_len` bytes, and whether others are kept from reading it.
fn read(root: &Dir, path: &str, expected_len: usize) -> io::Result<Option<(Vec<u8>, bool)>> {
    // A symlink or a pipe in a manifest's place is replaced, not followed or waited on.
    let metadata = match root.symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    if !metadata.is_file() {
        return Ok(None);
    }
    let file =
        root.open_with(path, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()))?;
    let mut found = Vec::with_capacity(expected_len + 1);
    file.take(expected_len as u64 + 256).read_to_end(&mut found)?;
    Ok(Some((found, metadata.permissions().mode() & 0o007 == 0)))
}

fn replace(root: &Dir, path: &str, content: &[u8]) -> io::Result<()> {
    let (parent, name) = split(path);
    let folder = root.open_dir(parent).or_else(|_| {
        root.create_dir_with(parent, cap_std::fs::DirBuilder::new().recursive(true).mode(FOLDER_MODE))?;
        root.open_dir(parent)
    })?;
    let mut file = TempFile::new(&folder)?;
    file.as_file().set_permissions(Permissions::from_mode(FILE_MODE))?;
    file.write_all(content)?;
    file.replace(name)
}

/// A path's subfolder and file name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or((".", path))
}

fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && name.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
