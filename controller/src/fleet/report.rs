//! How an owner's services are doing, in the words that agents and operators see.

use std::collections::HashSet;

use granary_proto::{Report, Rollout, ServiceReport, ServiceState};
use granary_render::{Manifest, Owner, Unit};
use jiff::{SignedDuration, Timestamp};

use super::{Fleet, Node, SessionError, books::Book};
use crate::{
    ledger::{Account, Removal, Stage},
    plan::Obstacle,
    sink::Progress,
    store::Key,
};

/// A turned-away agent tries again about twice a minute, so after this long it has stopped.
const RIVAL_MEMORY: SignedDuration = SignedDuration::from_secs(90);

const REMOVAL_HELD: &str =
    "too much was withdrawn or renamed at once, so removals wait for an operator to run `granary prune --confirm`";
const PAUSED: &str = "writing is paused until an operator runs `granary resume`";

impl Fleet {
    pub fn report(&self, node: &Node) -> Report {
        let mut report = self.report_on_owner(&node.owner());
        let (directories, warnings) = self.directory_report(&node.name().key().into());
        report.directories = directories;
        report.warnings.extend(warnings);
        if !node.is_accepted() {
            report.problems.push(SessionError::Unaccepted(node.name().clone()).to_string());
        }
        if let Some(published) = &node.published {
            report.revision = published.snapshot.revision;
            report.digest.clone_from(&published.snapshot.digest);
            report.problems.splice(..0, published.snapshot.problems.iter().cloned());
        }
        if let Some((_, address)) =
            node.rival.as_ref().filter(|(at, _)| Timestamp::now().duration_since(*at) < RIVAL_MEMORY)
        {
            report
                .warnings
                .push(format!("a second agent with this node's identity, at {address}, is being turned away"));
        }
        report.problems.extend(self.unsavable.get(&Key::Node(node.name().key().into())).cloned());
        report
    }

    /// How the control pillar is doing, and what is wrong with the operator's files.
    pub fn control_report(&self) -> Report {
        let mut report = self.report_on_owner(&Owner::Control);
        let faults = [("control pillar", &self.control_problem), ("policy", &self.policy_problem)];
        let faults = faults
            .into_iter()
            .filter_map(|(input, fault)| Some(format!("the last good {input} stays: {}", fault.as_ref()?)));
        report.problems.splice(..0, faults);
        report
    }

    /// The names that an owner's Kubernetes Node may have.
    pub(super) fn hosts_of(&self, owner: &Owner) -> Vec<String> {
        let Owner::Node(key) = owner else { return Vec::new() };
        self.nodes.get(key).map(|node| node.enrolment.placement().kubernetes_names()).unwrap_or_default()
    }

    fn rollout_of(&self, owner: &Owner, account: &Account) -> Option<Rollout> {
        let cluster = self.sinks.cluster.as_ref()?;
        let workload = account.workload()?;
        let Some(live) = cluster.rollout(&workload.manifest) else {
            return Some(Rollout { complete: workload.has_run, ..Rollout::default() });
        };
        let diagnosis = || cluster.diagnose(owner, &self.hosts_of(owner), &workload.manifest).or(live.fault);
        let problem = if live.is_complete { None } else { diagnosis() };
        Some(Rollout {
            ready: live.ready,
            wanted: live.wanted,
            complete: live.is_complete,
            problem: problem.unwrap_or_default(),
        })
    }

    fn report_on_owner(&self, owner: &Owner) -> Report {
        let mut report = self.books.get(owner).map(|book| self.report_on(owner, book)).unwrap_or_default();
        report.files_only = self.sinks.cluster.is_none();
        if self.is_paused(owner) {
            for service in report.services.iter_mut().filter(|service| service.state() != ServiceState::Refused) {
                (service.state, service.reasons) = (ServiceState::Held.into(), vec![PAUSED.to_owned()]);
            }
        }
        report
    }

    fn report_on(&self, owner: &Owner, book: &Book) -> Report {
        let units = book.declared.iter().flat_map(|declared| &declared.units);
        let declared: HashSet<&str> = units.clone().map(|unit| unit.key.as_str()).collect();
        let undeclared = book.ledger.iter().filter(|(key, _)| !declared.contains(key.as_str()));
        Report {
            problems: book.declared.iter().flat_map(|declared| &declared.faults).map(ToString::to_string).collect(),
            warnings: book.declared.iter().flat_map(|declared| &declared.warnings).map(ToString::to_string).collect(),
            services: (units.map(|unit| self.report_on_unit(owner, book, unit)))
                .chain(undeclared.map(|(key, account)| self.report_on_undeclared(key, account)))
                .collect(),
            ..Report::default()
        }
    }

    fn report_on_unit(&self, owner: &Owner, book: &Book, unit: &Unit) -> ServiceReport {
        let account = book.ledger.get(&unit.key);
        let (state, reasons) = match (&unit.outcome, book.obstacles.get(&unit.key)) {
            (Err(faults), _) => (ServiceState::Refused, faults.iter().map(ToString::to_string).collect()),
            (_, Some(Obstacle::Taken(reason))) => (ServiceState::Refused, vec![reason.clone()]),
            (_, Some(Obstacle::Directory)) => {
                let reasons = unit.directory.iter().map(|directory| {
                    self.directory_problem(directory).unwrap_or_else(|| {
                        format!("waiting for the agent on {} to make {}", directory.node, directory.path)
                    })
                });
                (ServiceState::Pending, reasons.collect())
            }
            (_, Some(Obstacle::Removal)) => (ServiceState::Held, vec![REMOVAL_HELD.to_owned()]),
            (_, Some(Obstacle::Turn(service))) => {
                let places = self.rollouts.places(service);
                let reason = format!(
                    "it would stop ready pods of `{service}`, which {places} nodes may do at a time (--max-unavailable): it goes ahead when one of them is ready again"
                );
                (ServiceState::Held, vec![reason])
            }
            (Ok(_), None) if account.is_some_and(|account| account.removal == Removal::Held) => {
                (ServiceState::Held, vec![REMOVAL_HELD.to_owned()])
            }
            (Ok(_), None) => account.map_or((ServiceState::Applied, Vec::new()), |account| self.progress_of(account)),
        };
        let in_place = account.into_iter().flat_map(Account::current).map(|entry| &*entry.manifest);
        ServiceReport {
            key: unit.key.clone(),
            name: headline(unit.outcome.iter().flatten().map(|manifest| &**manifest).chain(in_place)),
            state: state.into(),
            reasons,
            warnings: unit
                .warnings
                .iter()
                .map(ToString::to_string)
                .chain(
                    unit.directory
                        .as_ref()
                        .filter(|_| *owner == Owner::Control && !book.obstacles.contains_key(&unit.key))
                        .and_then(|directory| self.directory_problem(directory)),
                )
                .collect(),
            rollout: account.and_then(|account| self.rollout_of(owner, account)),
        }
    }

    fn report_on_undeclared(&self, key: &str, account: &Account) -> ServiceReport {
        let (_, mut reasons) = self.progress_of(account);
        let hold = match account.current().next() {
            Some(_) => Some("kept until there is a wholly valid declaration without it"),
            None => (account.removal == Removal::Held).then_some(REMOVAL_HELD),
        };
        reasons.splice(..0, hold.map(str::to_owned));
        if account.entries.iter().any(|entry| self.config_maps.is_used(&entry.manifest.id)) {
            reasons.push("kept until no workload uses it".into());
        }
        ServiceReport {
            key: key.to_owned(),
            name: headline(account.entries.iter().map(|entry| &*entry.manifest)),
            state: if hold.is_some() { ServiceState::Held } else { ServiceState::Removing }.into(),
            reasons,
            ..ServiceReport::default()
        }
    }

    fn progress_of(&self, account: &Account) -> (ServiceState, Vec<String>) {
        let (mut state, mut reasons) = (ServiceState::Applied, Vec::new());
        for entry in &account.entries {
            // What is left over from an earlier version is worth a word, but the current one is applied without it.
            let counts = entry.stage == Stage::Current;
            for progress in self.sinks.progress(entry) {
                let is_refusal = matches!(&progress, Progress::Failed(failure) if failure.is_refusal());
                if counts && progress != Progress::Done && state != ServiceState::Refused {
                    state = if is_refusal { ServiceState::Refused } else { ServiceState::Pending };
                }
                if let Progress::Failed(failure) = progress {
                    reasons.push(failure.reason().to_owned());
                }
            }
        }
        (state, reasons)
    }
}

/// The name that stands for a service: its workload's, or else that of its first object.
fn headline<'a>(mut manifests: impl Iterator<Item = &'a Manifest> + Clone) -> String {
    let workload = manifests.clone().find(|manifest| manifest.id.kind.is_workload());
    workload.or_else(|| manifests.next()).map(|manifest| manifest.id.name.clone()).unwrap_or_default()
}
