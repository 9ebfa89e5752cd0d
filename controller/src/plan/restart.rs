//! Taking turns: a node that stops ready pods of a service counts as restarting it until its own are ready.

use std::sync::Arc;

use granary_render::{Kind, Manifest, Unit};

use super::{Holders, Obstacle, Planner, Surroundings};
use crate::ledger::{Account, Adoption, Claim, Entry, Ledger, Stage};

impl<S: Surroundings> Planner<'_, S> {
    /// The service whose ready pods a change stops, if any, once it is this owner's turn.
    pub(super) fn take_turn(
        &self,
        ledger: &Ledger,
        unit: &Unit,
        manifests: &[Arc<Manifest>],
        holders: &Holders,
    ) -> Result<Option<String>, Obstacle> {
        let Some(new) = manifests.iter().find(|manifest| keeps_pods_running(manifest)) else { return Ok(None) };
        // A definition may have moved to another key.
        let account = ledger.get(holders.get(&Claim::Object(new.id.clone())).unwrap_or(&unit.key));
        let mut running = account
            .into_iter()
            .flat_map(|account| &account.entries)
            .filter(|entry| entry.stage != Stage::Due && keeps_pods_running(&entry.manifest))
            .peekable();
        let stops_ready_pods = match running.peek() {
            // The store may have been lost.
            None => self.surroundings.serves_other_version(new),
            Some(_) => running.map(|entry| &entry.manifest).any(|old| {
                (&old.id, &old.pod_digest) != (&new.id, &new.pod_digest) && self.surroundings.is_serving(&old.id)
            }),
        };
        match account {
            Some(Account { restarting: Some(service), .. }) => Ok(Some(service.clone())),
            _ if stops_ready_pods => self.turn_for(account.map_or(&unit.service, |account| &account.service)).map(Some),
            _ => Ok(None),
        }
    }

    /// Grants the adoptions that an operator has asked for, all of one definition together.
    pub(super) fn adopt(&self, account: &mut Account) -> Result<(), Obstacle> {
        let asked = || account.current().filter(|entry| entry.adoption == Adoption::Asked);
        // After a restart, what is in the way is not known at once.
        if !asked().all(|entry| self.surroundings.is_foreign(entry) || self.surroundings.is_done(entry)) {
            return Ok(());
        }
        let is_serving =
            |entry: &Entry| keeps_pods_running(&entry.manifest) && self.surroundings.is_serving(&entry.manifest.id);
        if account.restarting.is_none() && asked().any(is_serving) {
            account.restarting = Some(self.turn_for(&account.service)?);
        }
        for entry in &mut account.entries {
            entry.adoption = match entry.adoption {
                Adoption::Asked => Adoption::Granted,
                // The operator's word was for the object that was there then, not for its successors.
                Adoption::Granted if self.surroundings.is_done(entry) => Adoption::None,
                unchanged => unchanged,
            };
        }
        Ok(())
    }

    pub(super) fn finish_restart(&self, account: &mut Account) {
        let is_ready = |entry| self.surroundings.rollout(entry).is_some_and(|rollout| rollout.is_complete);
        let workloads = || account.current().filter(|entry| keeps_pods_running(&entry.manifest));
        if account.restarting.is_some() && workloads().all(|entry| self.surroundings.is_done(entry) && is_ready(entry))
        {
            account.restarting = None;
        }
    }

    fn turn_for(&self, service: &str) -> Result<String, Obstacle> {
        if self.surroundings.may_restart(service) {
            Ok(service.to_owned())
        } else {
            Err(Obstacle::Turn(service.to_owned()))
        }
    }
}

fn keeps_pods_running(manifest: &Manifest) -> bool {
    manifest.apply && manifest.id.kind.is_workload() && manifest.id.kind != Kind::Job
}
