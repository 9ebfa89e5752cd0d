//! Keeps the directories that the controller asks for, and says how they are doing.

mod directory;
#[cfg(test)]
mod tests;

use std::{
    convert::Infallible,
    future::pending,
    path::{Path, PathBuf},
    time::Duration,
};

use granary_proto::{Directories, DirectoryRequest, DirectoryState};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

/// Disks fill and get mounted without any event to watch for, and neither is urgent.
pub const RECHECK: Duration = Duration::from_secs(30);

/// Answers each new list of `requests`, and again whenever the answer changes.
pub async fn keep(
    root: Option<PathBuf>,
    recheck: Duration,
    mut requests: watch::Receiver<Vec<DirectoryRequest>>,
    answers: watch::Sender<Directories>,
) -> Infallible {
    loop {
        let any = !requests.borrow().is_empty();
        let asked_anew = tokio::select! {
            biased;
            Ok(()) = requests.changed() => true,
            () = sleep(recheck), if any => false,
            else => return pending().await,
        };
        let (root, wanted) = (root.clone(), requests.borrow_and_update().clone());
        // A disk that hangs must not hold up the stream.
        if let Ok(answer) = spawn_blocking(move || provide(root.as_deref(), wanted)).await
            && (asked_anew || answer != *answers.borrow())
        {
            answers.send_replace(answer);
        }
    }
}

fn provide(root: Option<&Path>, mut requests: Vec<DirectoryRequest>) -> Directories {
    // A volume that holds another must come first, or it would be made as a mere parent.
    requests.sort_by(|one, other| Path::new(&one.path).cmp(Path::new(&other.path)));
    let state = |request: DirectoryRequest| {
        let (exists, problem) = match directory::ensure(root, &request) {
            Ok(free) if free < request.capacity => (true, "its disk has less free space than its capacity".into()),
            Ok(_) => (true, String::new()),
            Err(error) => (false, format!("{error:#}")),
        };
        DirectoryState { path: request.path, exists, problem }
    };
    Directories { states: requests.into_iter().map(state).collect() }
}
