//! Running states, as many at once as their order allows.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, VecDeque},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use granary_render::{INSTANCE_LABEL, OWNER_ANNOTATION};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    Action, State, Target, Task, order,
    report::{Outcome, Report},
};
use crate::api::{Address, Api, ApiError, CONCURRENCY};

/// Outlasts a burst of throttling or a change of leader in etcd, with someone waiting at the terminal.
const RETRY_FOR: Duration = Duration::from_secs(10);

pub struct Run<'a> {
    pub api: &'a Api,
    pub test: bool,
    /// In a test, what earlier states would have left of the objects that they change.
    foreseen: RefCell<HashMap<Target, Option<Value>>>,
    /// How many tasks in a row have given up on the API server.
    unanswered: Cell<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{0}")]
    Refused(String),
}

/// An object as a task finds it.
pub struct Found<'a> {
    pub task: &'a Task,
    pub at: &'a Address,
    pub live: Option<Value>,
    /// What changes are counted from: the object at the first attempt or, in a test, as it is foreseen.
    pub before: Option<&'a Value>,
}

pub async fn all(api: &Api, states: &[State], test: bool) -> Report {
    let run = Run { api, test, foreseen: RefCell::default(), unanswered: Cell::new(0) };
    let sequence = order::sequence(states).unwrap_or_default();
    let predecessors = order::predecessors(states, &sequence);
    let mut waits_for: Vec<usize> = predecessors.iter().map(Vec::len).collect();
    let mut successors = vec![Vec::new(); states.len()];
    for (place, earlier) in predecessors.iter().enumerate() {
        earlier.iter().for_each(|&other| successors[other].push(place));
    }

    let mut outcomes = vec![Outcome::unchanged(""); states.len()];
    let mut ready: VecDeque<usize> = sequence.iter().copied().filter(|&place| waits_for[place] == 0).collect();
    let mut running = FuturesUnordered::new();
    loop {
        while running.len() < CONCURRENCY
            && let Some(place) = ready.pop_front()
        {
            let failed = states[place].requires.iter().filter(|&&other| outcomes[other].has_failed());
            let failed: Vec<&str> = failed.map(|&other| states[other].id.as_str()).collect();
            let run = &run;
            running.push(async move { (place, run.state(&states[place], &failed).await) });
        }
        let Some((place, outcome)) = running.next().await else { break };
        outcomes[place] = outcome;
        for &next in &successors[place] {
            waits_for[next] -= 1;
            ready.extend((waits_for[next] == 0).then_some(next));
        }
    }
    Report::new(sequence.into_iter().map(|place| (&states[place], outcomes[place].clone())))
}

impl Run<'_> {
    async fn state(&self, state: &State, failed_requisites: &[&str]) -> Outcome {
        if !failed_requisites.is_empty() {
            return Outcome::failed(format!("One or more requisite failed: {}", failed_requisites.join(", ")));
        }
        let mut outcomes: Vec<(&Target, Outcome)> = Vec::new();
        for task in &state.tasks {
            if outcomes.last().is_some_and(|(_, outcome)| outcome.has_failed()) {
                break;
            }
            if self.unanswered.get() >= CONCURRENCY {
                outcomes.push((&task.target, Outcome::failed("Not run: the API server is unavailable")));
                break;
            }
            let outcome = self.task(task).await;
            let is_unanswered = matches!(outcome, Err(Failure::Api(ApiError::Unavailable(_))));
            self.unanswered.update(|count| if is_unanswered { count + 1 } else { 0 });
            outcomes.push((&task.target, outcome.unwrap_or_else(|failure| Outcome::failed(failure.to_string()))));
        }
        Outcome::joined(outcomes)
    }

    async fn task(&self, task: &Task) -> Result<Outcome, Failure> {
        let Some(at) = &task.address else {
            return Ok(Outcome::unchanged(format!("The cluster has no kind {}", task.target.kind)));
        };
        let mut before = self.foreseen(&task.target);
        let mut pauses = pauses(RETRY_FOR);
        loop {
            let outcome = self.attempt(task, at, &mut before).await;
            match pauses.next().filter(|_| matches!(&outcome, Err(Failure::Api(error)) if may_pass(error))) {
                Some(pause) => sleep(pause).await,
                None => return outcome,
            }
        }
    }

    async fn attempt(&self, task: &Task, at: &Address, before: &mut Option<Option<Value>>) -> Result<Outcome, Failure> {
        let live = match self.api.get(at).await {
            // Its kind would come with the same run, and until then has no URL.
            Err(_) if task.definition().is_some_and(|definition| self.foreseen(&definition).is_some()) => None,
            other => other?,
        };
        let before = before.get_or_insert_with(|| live.clone()).as_ref();
        // The controller makes a namespace if it is missing, and then leaves it alone.
        if let Some(live) = live.as_ref().filter(|_| !task.target.is("", "Namespace")) {
            refuse_controllers_object(&task.target, live)?;
        }
        let found = Found { task, at, live, before };
        match &task.action {
            Action::Present(object) | Action::Exists(object) => self.present(found, object).await,
            Action::Absent => self.absent(found).await,
            Action::Label(edit) => self.label(found, edit).await,
        }
    }

    pub fn foreseen(&self, target: &Target) -> Option<Option<Value>> {
        self.foreseen.borrow().get(target).cloned()
    }

    /// Reports a change that was made or, in a test, would be. `verb` is a past participle.
    pub fn changed(&self, target: &Target, after: Option<Value>, noun: &str, verb: &str, changes: Value) -> Outcome {
        if !self.test {
            return Outcome { result: Some(true), changes, comment: format!("The {noun} was {verb}") };
        }
        self.foreseen.borrow_mut().insert(target.clone(), after);
        Outcome { result: None, changes, comment: format!("The {noun} is going to be {verb}") }
    }
}

/// Growing pauses, for as long as `patience` lasts from now.
pub fn pauses(patience: Duration) -> impl Iterator<Item = Duration> {
    let start = Instant::now();
    let pauses = granary_runtime::backoff(Duration::from_millis(20), Duration::from_secs(1));
    pauses.enumerate().take_while(move |(count, _)| *count == 0 || start.elapsed() < patience).map(|(_, pause)| pause)
}

fn may_pass(error: &ApiError) -> bool {
    match error {
        ApiError::Stale | ApiError::Unavailable(_) => true,
        // A new namespace gets its account a moment later.
        ApiError::Refused { message, .. } => message.contains("serviceaccount \"default\" not found"),
        ApiError::Allocated(_) => false,
    }
}

/// The controller would undo any change at once.
fn refuse_controllers_object(target: &Target, live: &Value) -> Result<(), Failure> {
    let metadata = &live["metadata"];
    match (metadata["labels"][INSTANCE_LABEL].as_str(), metadata["annotations"][OWNER_ANNOTATION].as_str()) {
        (None, None) => Ok(()),
        (_, owner) => Err(Failure::Refused(format!(
            "{target} is kept in place by Granary's controller, for {}: change its definition there, or choose another name",
            owner.unwrap_or("an unknown owner")
        ))),
    }
}
