use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
    thread,
};

use tempfile::{TempDir, tempdir};
use tokio::time::timeout;

use super::*;

/// Well under the rescan, so that only an event can end the wait.
const PATIENCE: Duration = Duration::from_secs(10);

struct Scene {
    root: TempDir,
    watcher: Watcher,
}

impl Scene {
    fn watching(path: &str) -> Self {
        let root = tempdir().unwrap();
        Self { watcher: Watcher::new([root.path().join(path)]).unwrap(), root }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), text).unwrap();
    }

    fn link(&self, path: &str, target: &str) {
        symlink(target, self.at("new-link")).unwrap();
        fs::rename(self.at("new-link"), self.at(path)).unwrap();
    }

    async fn is_quiet(&mut self) -> bool {
        timeout(UNFINISHED_GRACE + Duration::from_millis(50), self.watcher.changed()).await.is_err()
    }

    /// Expects a wake-up, then uses up the rest so that none is left to satisfy the next step.
    async fn wakes(&mut self) {
        timeout(PATIENCE, self.watcher.changed()).await.expect("no wake-up");
        while !self.is_quiet().await {}
    }
}

#[tokio::test]
async fn sees_writes_renames_and_removals() {
    let mut scene = Scene::watching("grain");
    scene.write("grain", "created");
    scene.wakes().await;
    scene.write("next", "renamed");
    fs::rename(scene.at("next"), scene.at("grain")).unwrap();
    scene.wakes().await;
    scene.write("grain", "in place");
    scene.wakes().await;
    fs::remove_file(scene.at("grain")).unwrap();
    scene.wakes().await;
}

#[tokio::test]
async fn follows_folders_that_are_missing_or_made_again() {
    let mut scene = Scene::watching("a/b/grain");
    for _ in 0..2 {
        scene.write("a/b/grain", "new folder");
        scene.wakes().await;
        scene.write("a/b/grain", "edited");
        scene.wakes().await;
        fs::remove_dir_all(scene.at("a")).unwrap();
    }
}

#[tokio::test]
async fn follows_a_symlink_swap_in_the_middle_of_the_path() {
    let mut scene = Scene::watching("grain");
    scene.write("..1/grain", "one");
    scene.write("..2/grain", "two");
    scene.link("..data", "..1");
    scene.link("grain", "..data/grain");
    scene.wakes().await;
    scene.link("..data", "..2");
    scene.wakes().await;
    scene.write("..1/grain", "no longer the target");
    assert!(scene.is_quiet().await);
    scene.write("..2/grain", "edited behind the links");
    scene.wakes().await;
}

#[tokio::test]
async fn sees_into_trees_and_survives_symlink_loops() {
    let mut scene = Scene::watching("tree");
    scene.write("tree/a/b/class.yml", "one");
    scene.write("outside/class.yml", "one");
    scene.link("tree/linked", "../outside");
    scene.link("tree/a/up", "..");
    scene.link("tree/loop", "loop");
    scene.wakes().await;
    for path in ["tree/a/b/class.yml", "outside/class.yml"] {
        scene.write(path, "two");
        scene.wakes().await;
    }
    scene.write("tree/a/.class.yml.swp", "scratch");
    assert!(scene.is_quiet().await);
}

#[tokio::test]
async fn ignores_reads_and_neighbours_until_they_are_named() {
    let mut scene = Scene::watching("grain");
    scene.write("grain", "text");
    scene.wakes().await;
    assert_eq!(read_finished(&scene.at("grain"), 4).unwrap(), "text");
    scene.write("neighbour", "one");
    scene.write("folder/grain", "one");
    assert!(scene.is_quiet().await);

    scene.watcher.set_paths([scene.at("neighbour")]);
    scene.wakes().await;
    scene.write("neighbour", "two");
    scene.wakes().await;
}

#[tokio::test]
async fn rescans_without_any_event() {
    let mut scene = Scene::watching("grain");
    scene.watcher.next_rescan = Instant::now();
    scene.wakes().await;
}

#[tokio::test]
async fn both_lease_and_events_know_an_unfinished_file() {
    let mut scene = Scene::watching("grain");
    let path = scene.at("grain");
    let mut writer = File::create(&path).unwrap();
    writer.write_all(b"half").unwrap();
    scene.wakes().await;
    assert!(matches!(read_finished(&path, 99), Err(ReadError::Unfinished(_))));
    assert!(finished::has_open_write(&path));
    drop(writer);
    scene.wakes().await;
    assert_eq!(read_finished(&path, 99).unwrap(), "half");
    assert!(!finished::has_open_write(&path));
}

#[test]
fn never_reads_half_of_a_racing_write() {
    let root = tempdir().unwrap();
    let path = root.path().join("grain");
    fs::write(&path, "first second").unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..300 {
                let mut file = File::create(&path).unwrap();
                file.write_all(b"first").unwrap();
                thread::yield_now();
                file.write_all(b" second").unwrap();
            }
        });
        while !writer.is_finished() {
            match read_finished(&path, 99) {
                Ok(text) => assert_eq!(text, "first second"),
                Err(error) => assert!(matches!(error, ReadError::Unfinished(_)), "{error}"),
            }
        }
    });
}

#[test]
fn refuses_what_is_not_a_small_text_file() {
    let root = tempdir().unwrap();
    let at = |name| root.path().join(name);
    rustix::fs::mkfifoat(rustix::fs::CWD, at("fifo"), rustix::fs::Mode::RWXU).unwrap();
    fs::write(at("large"), "12345").unwrap();
    fs::write(at("binary"), [0xff]).unwrap();
    assert!(matches!(read_finished(&at("fifo"), 4), Err(ReadError::NotAFile(_))));
    assert!(matches!(read_finished(&at("large"), 4), Err(ReadError::TooLarge(_, 4))));
    assert!(matches!(read_finished(&at("binary"), 4), Err(ReadError::Io(..))));
    assert!(matches!(read_finished(&at("missing"), 4), Err(ReadError::Missing(_))));
}
