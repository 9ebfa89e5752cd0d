//! Works out which folders must be watched to see every change to what some paths lead to.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsStr,
    fs,
    os::unix::fs::MetadataExt,
    path::{self, Component, Path, PathBuf},
};

/// The kernel's own limit on symlinks in one path.
const MAX_SYMLINKS: u32 = 40;

/// Device and inode number, which tell a folder from another one of the same name.
pub(super) type FolderId = (u64, u64);

/// What to watch. No path in it has a symlink before its last component.
#[derive(Default)]
pub(super) struct Plan {
    /// The folders to watch, each without its subfolders.
    pub folders: BTreeMap<PathBuf, FolderId>,
    /// Every name that is looked up on the way to a path, whether or not it exists.
    steps: HashSet<PathBuf>,
    /// The folders whose whole content matters.
    trees: HashSet<PathBuf>,
}

impl Plan {
    pub fn new(paths: &[PathBuf]) -> Self {
        let mut plan = Self::default();
        let mut queue: Vec<_> = paths.iter().filter_map(|path| path::absolute(path).ok()).collect();
        while let Some(path) = queue.pop() {
            let Some(target) = plan.follow(PathBuf::new(), &path, &mut { MAX_SYMLINKS }) else {
                continue;
            };
            if !plan.add_folder(&target) || !plan.trees.insert(target.clone()) {
                continue;
            }
            let entries = fs::read_dir(&target).into_iter().flatten().flatten();
            let leading_on = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
            queue.extend(leading_on.filter(|entry| !is_scratch(&entry.file_name())).map(|entry| entry.path()));
        }
        plan
    }

    /// Whether an event for `path` can change what the paths lead to.
    pub fn concerns(&self, path: &Path) -> bool {
        self.steps.contains(path)
            || path.parent().is_some_and(|folder| self.trees.contains(folder))
                && !path.file_name().is_some_and(is_scratch)
    }

    /// Resolves `path` from the folder `at` as the kernel would, noting each step, for as far as it exists.
    fn follow(&mut self, mut at: PathBuf, path: &Path, symlinks_left: &mut u32) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::RootDir => at = PathBuf::from("/"),
                Component::ParentDir => _ = at.pop(),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => {
                    if !self.add_folder(&at) {
                        return None;
                    }
                    let step = at.join(name);
                    self.steps.insert(step.clone());
                    at = match fs::read_link(&step) {
                        Ok(target) => {
                            *symlinks_left = symlinks_left.checked_sub(1)?;
                            self.follow(at, &target, symlinks_left)?
                        }
                        Err(_) => step,
                    };
                }
            }
        }
        Some(at)
    }

    /// Returns whether `path` is a folder.
    fn add_folder(&mut self, path: &Path) -> bool {
        if self.folders.contains_key(path) {
            return true;
        }
        let Some(folder) = path.symlink_metadata().ok().filter(fs::Metadata::is_dir) else {
            return false;
        };
        self.folders.insert(path.to_owned(), (folder.dev(), folder.ino()));
        true
    }
}

/// Editors' swap and backup files, temporary files and `.git`.
fn is_scratch(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".") || name.ends_with(b"~")
}
