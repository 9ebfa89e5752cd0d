//! Finds files in the file roots, and nowhere else.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::limits::MAX_BYTES;

#[derive(Debug)]
pub struct Roots(Vec<PathBuf>);

impl Roots {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Roots(roots)
    }

    /// The text at `path` in the first root that has it, or why it may not be read.
    pub fn read(&self, path: &str) -> Result<Option<String>, String> {
        let path = Path::new(relative(path));
        if !path.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
            return Err("the path leads outside the file roots; write it as salt://FOLDER/FILE, without `..`".into());
        }
        for root in &self.0 {
            match root.join(path).canonicalize() {
                Ok(file) => return self.read_resolved(&file).map(Some),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                Err(error) => return Err(unreadable(error)),
            }
        }
        Ok(None)
    }

    fn read_resolved(&self, file: &Path) -> Result<String, String> {
        if !self.0.iter().flat_map(|root| root.canonicalize()).any(|root| file.starts_with(root)) {
            return Err("a symbolic link leads outside the file roots; add its target as a --file-root".into());
        }
        let metadata = file.metadata().map_err(unreadable)?;
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err("not a regular file; check the path".into());
        }
        if metadata.len() > MAX_BYTES as u64 {
            return Err(format!("larger than the limit of {} MiB; split it", MAX_BYTES >> 20));
        }
        let bytes = std::fs::read(file).map_err(unreadable)?;
        crate::yaml::utf8(&bytes).map(str::to_owned).map_err(|error| error.to_string())
    }
}

/// A path without its `salt://`.
pub fn relative(path: &str) -> &str {
    path.strip_prefix("salt://").unwrap_or(path)
}

fn unreadable(error: std::io::Error) -> String {
    format!("cannot read the file: {error}")
}

/// The folder of a template, or `.` at the top of a root.
pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

/// Resolves a leading `./` or `../` from the template `parent`. Any `..` too many stays, to be refused.
pub fn join(mut path: &str, parent: &str) -> String {
    if !path.starts_with("./") && !path.starts_with("../") {
        return relative(path).into();
    }
    let mut base = folder(parent);
    path = path.trim_start_matches("./");
    while let Some(rest) = path.strip_prefix("../").filter(|_| base != ".") {
        (base, path) = (folder(base), rest);
    }
    format!("{base}/{path}")
}
