//! Reads a file only while no process has it open for writing.
//!
//! Linux grants a read lease on exactly that condition, and makes new writers wait until the lease
//! ends. Leases need the file's owner or `CAP_LEASE`, and a local file system. Without one, the
//! events that this process's watchers have seen decide.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io::{self, Read},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// The kernel reports a close just before it drops the writer. These pauses, 13 ms in all, bridge that gap.
const RETRY_MICROSECONDS: [u64; 7] = [100, 200, 400, 800, 1600, 3200, 6400];

/// Not every write is followed by a close (`truncate(2)` is not), so a silent writer is given up on.
const WRITER_PATIENCE: Duration = Duration::from_secs(60);

/// NFS, CIFS and SMB2, which refuse leases with the error that elsewhere means "open for writing".
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xFF53_4D42, 0xFE53_4D42];

/// Watched files that were written to and not yet closed, with the time of the last write.
static OPEN_WRITES: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

/// Why a file was not read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// There is no such file.
    #[error("{} does not exist", .0.display())]
    Missing(PathBuf),
    /// A process has it open for writing. Trying again later helps.
    #[error("{} is still being written", .0.display())]
    Unfinished(PathBuf),
    /// It is a folder, a FIFO, a socket or a device.
    #[error("{} is not a regular file", .0.display())]
    NotAFile(PathBuf),
    /// It has more bytes than the limit.
    #[error("{} is larger than the limit of {} bytes", .0.display(), .1)]
    TooLarge(PathBuf, usize),
    /// The system refused, or the content is not UTF-8.
    #[error("cannot read {}", .0.display())]
    Io(PathBuf, #[source] io::Error),
}

/// Tells one state of a file from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl From<Metadata> for Version {
    fn from(file: Metadata) -> Self {
        Self { inode: file.ino(), size: file.size(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

/// Reads a text file of at most `limit` bytes that nobody is writing. It waits 13 ms at most for a writer.
pub fn read_finished(path: &Path, limit: usize) -> Result<String, ReadError> {
    let bytes = with_finished(path, |file, version| {
        let mut bytes = Vec::with_capacity(limit.min(version.size as usize));
        file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
        Ok(bytes)
    })?;
    if bytes.len() > limit {
        return Err(ReadError::TooLarge(path.into(), limit));
    }
    let text =
        granary_pillar::yaml::utf8(&bytes).map_err(|error| ReadError::Io(path.into(), io::Error::other(error)))?;
    Ok(text.into())
}

/// The version of a file that nobody is writing. If it is the same before and after other code has
/// read the file, that code saw it whole.
pub fn finished_version(path: &Path) -> Result<Version, ReadError> {
    with_finished(path, |_, version| Ok(version))
}

fn with_finished<T>(path: &Path, read: impl Fn(&File, Version) -> io::Result<T>) -> Result<T, ReadError> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => ReadError::Missing(path.into()),
        _ => ReadError::Io(path.into(), error),
    };
    for pause in [0].into_iter().chain(RETRY_MICROSECONDS) {
        thread::sleep(Duration::from_micros(pause));
        // Merely opening a device can have effects, so look first. The flags cover a swap in between.
        if !path.metadata().map_err(failed)?.is_file() {
            return Err(ReadError::NotAFile(path.into()));
        }
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(path).map_err(failed)?;
        let has_writer = match take_read_lease(&file) {
            Ok(()) => false,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_remote(&file) => true,
            Err(_) => has_open_write(path),
        };
        if has_writer {
            continue;
        }
        let version = || file.metadata().map(Version::from).map_err(failed);
        let before = version()?;
        let result = read(&file, before).map_err(failed)?;
        if version()? == before {
            return Ok(result);
        }
    }
    Err(ReadError::Unfinished(path.into()))
}

/// Keeps writers out until `file` is closed.
#[expect(unsafe_code, reason = "neither std nor rustix wraps leases")]
fn take_read_lease(file: &File) -> io::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    // A waiting writer is announced with SIGIO, which kills. SIGURG is ignored by default.
    for (command, argument) in [(F_SETSIG, libc::SIGURG), (libc::F_SETLEASE, libc::F_RDLCK)] {
        // SAFETY: the descriptor is open, and both commands take an integer and touch no memory.
        if unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

fn is_remote(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|system| NETWORK_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

pub(super) fn has_open_write(path: &Path) -> bool {
    let last_write = path.canonicalize().ok().and_then(|path| OPEN_WRITES.lock().get(&path).copied());
    last_write.is_some_and(|at| at.elapsed() < WRITER_PATIENCE)
}

pub(super) fn note_write(path: &Path) {
    OPEN_WRITES.lock().insert(path.to_owned(), Instant::now());
}

pub(super) fn forget_write(path: &Path) {
    OPEN_WRITES.lock().remove(path);
}
