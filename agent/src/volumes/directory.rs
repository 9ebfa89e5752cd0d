//! Makes one directory beneath the volume root.
//!
//! Each step opens one name in an open directory and follows no symlink. A pod can plant links in
//! its volume, and one that stays beneath the root could still lead into another volume.

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    os::{
        fd::OwnedFd,
        unix::fs::{PermissionsExt, fchown},
    },
    path::{Component, Path},
};

use anyhow::{Context, bail};
use granary_proto::DirectoryRequest;
use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags, fstatvfs, mkdirat, open, openat, renameat_with, unlinkat},
    io::Errno,
};
use tracing::info;

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Who may use a new directory.
#[derive(Clone, Copy)]
struct Access {
    uid: Option<u32>,
    gid: Option<u32>,
    mode: u32,
}

impl Access {
    const PARENT: Self = Self { uid: None, gid: None, mode: 0o755 };

    fn of(request: &DirectoryRequest) -> Self {
        Self { uid: request.uid, gid: request.gid, mode: if request.gid.is_some() { 0o2770 } else { 0o750 } }
    }
}

/// Makes the directory if it is missing, and returns the free bytes of its disk.
pub fn ensure(root: Option<&Path>, request: &DirectoryRequest) -> anyhow::Result<u64> {
    let root = root.context("the agent makes no directories, since it runs without --volume-root")?;
    let names = names_beneath(root, Path::new(&request.path))
        .with_context(|| format!("it is not beneath the agent's --volume-root, {}", root.display()))?;
    let mut directory = open(root, DIRECTORY | OFlags::PATH, Mode::empty())
        .with_context(|| format!("cannot open the agent's --volume-root, {}", root.display()))?;
    let mut path = root.to_owned();
    for (depth, name) in (1..).zip(&names) {
        path.push(name);
        let enter = || openat(&directory, *name, DIRECTORY | OFlags::PATH | OFlags::NOFOLLOW, Mode::empty());
        if matches!(enter(), Err(Errno::NOENT)) {
            let access = if depth == names.len() { Access::of(request) } else { Access::PARENT };
            create(&directory, name, access).with_context(|| format!("cannot make {}", path.display()))?;
            info!(?path, "made a directory");
        }
        directory = match enter() {
            Err(Errno::NOTDIR) => bail!("{} is a symlink or a file, and must be a directory", path.display()),
            entered => entered.with_context(|| format!("cannot open {}", path.display()))?,
        };
    }
    let disk = fstatvfs(&directory).context("cannot tell its free space")?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The steps down from `root` to `path`, if there is at least one and none goes up.
fn names_beneath<'a>(root: &Path, path: &'a Path) -> Option<Vec<&'a OsStr>> {
    let steps = path.strip_prefix(root).ok()?.components();
    let names = steps.map(|step| matches!(step, Component::Normal(_)).then(|| step.as_os_str()));
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}

/// The directory gets its name last: one that exists is never changed, so a wrong owner would stay.
fn create(parent: &OwnedFd, name: &OsStr, access: Access) -> anyhow::Result<()> {
    let draft = format!(".granary-{}", granary_runtime::random_id()?);
    mkdirat(parent, &draft, Mode::RWXU)?;
    let finish = || {
        let directory = File::from(openat(parent, &draft, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?);
        fchown(&directory, access.uid, access.gid).context("the agent may not give it its uid and gid")?;
        directory.set_permissions(Permissions::from_mode(access.mode))?;
        match renameat_with(parent, &draft, parent, name, RenameFlags::NOREPLACE) {
            // Someone else has made it meanwhile.
            Err(Errno::EXIST) => Ok(()),
            renamed => anyhow::Ok(renamed?),
        }
    };
    let result = finish();
    unlinkat(parent, &draft, AtFlags::REMOVEDIR).ok();
    result
}
