use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use rustix::process::{getegid, geteuid};
use tempfile::TempDir;

use super::*;

fn request(path: PathBuf) -> DirectoryRequest {
    DirectoryRequest { path: path.display().to_string(), ..Default::default() }
}

fn answer(root: &Path, request: DirectoryRequest) -> DirectoryState {
    provide(Some(root), vec![request]).states.remove(0)
}

fn access(path: PathBuf) -> (u32, u32, u32) {
    let metadata = fs::metadata(path).unwrap();
    (metadata.uid(), metadata.gid(), metadata.mode() & 0o7777)
}

fn entries(path: &Path) -> usize {
    fs::read_dir(path).unwrap().count()
}

#[test]
fn missing_directories_are_made_and_existing_ones_are_left_alone() {
    let root = TempDir::new().unwrap();
    let at = |path| root.path().join(path);
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    fs::create_dir(at("old")).unwrap();
    fs::set_permissions(at("old"), Permissions::from_mode(0o701)).unwrap();
    let shared = |path| DirectoryRequest { gid: Some(gid), ..request(at(path)) };

    let states = provide(Some(root.path()), vec![request(at("a/b/c")), shared("a/b"), shared("old")]).states;
    assert!(states.iter().all(|state| state.exists && state.problem.is_empty()), "{states:?}");
    for (path, mode) in [("a", 0o755), ("a/b", 0o2770), ("a/b/c", 0o750), ("old", 0o701)] {
        assert_eq!(access(at(path)), (uid, gid, mode), "{path}");
    }
    assert_eq!(entries(root.path()), 2);
}

#[test]
fn a_directory_has_its_owner_or_does_not_appear() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("data");
    let state = answer(root.path(), DirectoryRequest { uid: Some(4321), gid: Some(4322), ..request(path.clone()) });
    if geteuid().is_root() {
        assert_eq!(access(path), (4321, 4322, 0o2770));
    } else {
        assert!(!state.exists && state.problem.contains("its uid and gid"), "{state:?}");
        assert_eq!(entries(root.path()), 0);
    }
}

#[test]
fn nothing_leads_out_of_the_root() {
    let dir = TempDir::new().unwrap();
    let (root, outside) = (dir.path().join("root"), dir.path().join("root2"));
    fs::create_dir(&root).unwrap();
    fs::create_dir(&outside).unwrap();
    fs::write(root.join("file"), "").unwrap();
    for (link, target) in [("out", "../root2"), ("dangling", "../root2/new"), ("here", ".")] {
        symlink(target, root.join(link)).unwrap();
    }
    let beyond = ["root", "root/.", "root2/new", "root/../root2/new", "root/new/../../root2"];
    let linked = ["root/out", "root/out/new", "root/dangling", "root/here", "root/here/new", "root/file/new"];
    for (paths, problem) in [(&beyond[..], "not beneath"), (&linked[..], "a symlink or a file")] {
        for path in paths {
            let state = answer(&root, request(dir.path().join(path)));
            assert!(!state.exists && state.problem.contains(problem), "{state:?}");
        }
    }
    assert_eq!((entries(&root), entries(&outside)), (4, 0));

    let unmounted = outside.join("disk");
    assert!(answer(&unmounted, request(unmounted.join("new"))).problem.contains("cannot open the agent's"));
    assert_eq!(entries(&outside), 0);
}

#[tokio::test]
async fn an_answer_is_repeated_only_when_it_changes() {
    let dir = TempDir::new().unwrap();
    let root = dir.path().join("disk");
    let (requests, asked) = watch::channel(Vec::new());
    let (told, mut answers) = watch::channel(Directories::default());
    tokio::spawn(keep(Some(root.clone()), Duration::from_millis(5), asked, told));
    let mut next = async |patience| {
        tokio::time::timeout(patience, answers.changed()).await.ok()?.unwrap();
        Some(answers.borrow().states[0].exists)
    };
    let (long, short) = (Duration::from_secs(15), Duration::from_millis(100));

    assert_eq!(next(short).await, None);
    requests.send_replace(vec![request(root.join("data"))]);
    assert_eq!((next(long).await, next(short).await), (Some(false), None));
    fs::create_dir(&root).unwrap();
    assert_eq!((next(long).await, next(short).await), (Some(true), None));
}
