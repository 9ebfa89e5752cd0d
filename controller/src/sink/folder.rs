//! The manifest folder. Nothing outside it can be reached, through symlinks either.

use std::{
    fs::DirBuilder,
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::DirBuilderExt as _,
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, DirBuilderExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use cap_tempfile::TempFile;
use granary_render::{Manifest, file_instance};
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
}

impl Folder {
    pub fn new(root: PathBuf, instance: String) -> Self {
        Self { root, instance }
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

    /// Removes the file at `path` if it is still this installation's. Says whether it did.
    pub fn remove(&self, path: &str, manifest: &Manifest) -> Result<bool, FolderError> {
        let text = manifest.file_text(&self.instance);
        let remove = || {
            let root = self.open()?;
            let ours = read(&root, path, text.len())?
                .is_some_and(|(found, _)| found == text.as_bytes() || file_instance(&found) == Some(&self.instance));
            if ours {
                root.remove_file(path)?;
            }
            Ok(ours)
        };
        remove().map_err(|source| FolderError::Write { path: self.root.join(path), source })
    }

    /// Opened for each use, since the folder may be deleted or mounted over at any time.
    pub fn open(&self) -> io::Result<Dir> {
        let open = || Dir::open_ambient_dir(&self.root, cap_std::ambient_authority());
        open().or_else(|_| {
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
    let (parent, name) = path.rsplit_once('/').unwrap_or((".", path));
    let folder = root.open_dir(parent).or_else(|_| {
        root.create_dir_with(parent, cap_std::fs::DirBuilder::new().recursive(true).mode(FOLDER_MODE))?;
        root.open_dir(parent)
    })?;
    let mut file = TempFile::new(&folder)?;
    file.as_file().set_permissions(Permissions::from_mode(FILE_MODE))?;
    file.write_all(content)?;
    file.replace(name)
}
