//! Private folders, atomic writes and locks.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, bail};
use atomic_write_file::{AtomicWriteFile, unix::OpenOptionsExt as _};
use tokio::net::UnixListener;

/// Makes a folder that only its owner can enter. One that exists keeps its mode.
pub fn create_private_dir(path: &Path) -> anyhow::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Replaces a file in one step, durably, with mode 0600, unless it is just so already.
pub fn write_private(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    let is_private =
        path.symlink_metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o777 == 0o600);
    if is_private && std::fs::read(path).is_ok_and(|found| found == content) {
        return Ok(());
    }
    let write = || -> io::Result<()> {
        let mut file = AtomicWriteFile::options().preserve_mode(false).mode(0o600).open(path)?;
        file.write_all(content)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Claims a state folder for this process, making it if need be, until the returned file is dropped.
pub fn lock_state_dir(dir: &Path) -> anyhow::Result<File> {
    create_private_dir(dir)?;
    let path = dir.join("lock");
    let cannot_lock = || format!("cannot lock {}", path.display());
    let file = File::options().create(true).append(true).mode(0o600).open(&path).with_context(cannot_lock)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!("another process is using {}: stop it, or pass another --state-dir", dir.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot_lock),
    }
}

/// Listens on a socket of mode 0600, replacing a stale one. The caller holds [`lock_state_dir`].
pub fn bind_private_socket(path: &Path) -> anyhow::Result<UnixListener> {
    // Bound inside a private folder and then moved, so it is never reachable with a wider mode.
    let staging = path.with_file_name(".s");
    create_private_dir(&staging)?;
    let bind = || -> io::Result<UnixListener> {
        std::fs::remove_dir_all(&staging)?;
        DirBuilder::new().mode(0o700).create(&staging)?;
        let staged = staging.join("s");
        let listener = UnixListener::bind(&staged)?;
        std::fs::set_permissions(&staged, PermissionsExt::from_mode(0o600))?;
        std::fs::rename(&staged, path)?;
        std::fs::remove_dir(&staging)?;
        Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}
