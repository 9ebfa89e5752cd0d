//! Waiting for a manifest to be replaced, without polling.

use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify;

use crate::PATIENCE;

pub struct Arrivals {
    file: PathBuf,
    events: OwnedFd,
}

impl Arrivals {
    pub fn of(file: &Path) -> Self {
        let events = inotify::init(inotify::CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&events, file.parent().unwrap(), inotify::WatchFlags::MOVED_TO).unwrap();
        Self { file: file.to_owned(), events }
    }

    pub fn wait_for(&self, text: &str) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        while !fs::read_to_string(&self.file).unwrap().contains(text) {
            if events.is_buffer_empty() {
                let ready = poll(&mut [PollFd::new(&self.events, PollFlags::IN)], Some(&PATIENCE.try_into().unwrap()));
                assert_eq!(ready, Ok(1), "{} never got {text:?}", self.file.display());
            }
            events.next().unwrap();
        }
    }
}
