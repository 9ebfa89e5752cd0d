//! Passing an owner's report on: to its agent, and its faults to the cluster.

use granary_proto::{Report, ServiceState};
use granary_render::{Kind, ObjectId, Owner};

use super::Fleet;
use crate::{
    ledger::{Account, Entry},
    sink::Notice,
    store::Key,
};

impl Fleet {
    pub(super) fn tell(&self, owner: &Owner) {
        let node = match owner {
            Owner::Node(key) => self.nodes.get(key).filter(|node| node.published.is_some()),
            Owner::Control => None,
        };
        let report = match (owner, node) {
            (Owner::Control, _) => self.control_report(),
            (_, node) => node.map(|node| self.report(node)).unwrap_or_default(),
        };
        if let Some(cluster) = &self.sinks.cluster {
            cluster.set_notices(owner, if self.is_paused(owner) { Vec::new() } else { self.notices(owner, &report) });
        }
        if let Some(session) = node.and_then(|node| node.session.as_ref()) {
            session.reports.send_if_modified(|sent| sent.replace(report) != *sent);
        }
    }

    /// A new report would acknowledge what is not durable, so the last one is sent again with the reason.
    pub(super) fn tell_of_failed_save(&self, owner: &Owner) {
        let Owner::Node(key) = owner else { return };
        let session = self.nodes.get(key).and_then(|node| node.session.as_ref());
        if let (Some(session), Some(reason)) = (session, self.unsavable.get(&Key::Node(key.clone()))) {
            let warnings = vec![format!("the controller cannot save this node's changes: {reason}")];
            session.reports.send_if_modified(|sent| {
                std::mem::replace(&mut sent.get_or_insert_default().warnings, warnings.clone()) != warnings
            });
        }
    }

    fn notices(&self, owner: &Owner, report: &Report) -> Vec<Notice> {
        // What has no object yet is told of the Node, or for the control pillar, of the default namespace.
        let home = || match self.hosts_of(owner).into_iter().next() {
            Some(name) => ObjectId { kind: Kind::Node, namespace: None, name },
            None => ObjectId { kind: Kind::Namespace, namespace: None, name: "default".into() },
        };
        let of_owner = |problem: &String| Notice { about: home(), reason: "Refused", message: problem.clone() };
        let mut notices = Vec::from_iter(report.problems.iter().map(of_owner));
        for service in &report.services {
            let account = self.books.get(owner).and_then(|book| book.ledger.get(&service.key));
            let mut add = |reason, about: Option<&Entry>, message: &str| {
                let about = about.map_or_else(home, |entry| entry.manifest.id.clone());
                notices.push(Notice { about, reason, message: format!("{}: {message}", service.key) });
            };
            if service.state() == ServiceState::Refused {
                let in_place = account.into_iter().flat_map(Account::current).filter(|entry| self.sinks.is_done(entry));
                add("Refused", in_place.last(), &service.reasons.join("; "));
            }
            if let Some(rollout) = service.rollout.as_ref().filter(|rollout| !rollout.problem.is_empty()) {
                // Its workload exists, however far the sinks have come with the rest.
                add("Failed", account.and_then(Account::workload), &rollout.problem);
            }
        }
        notices
    }
}
