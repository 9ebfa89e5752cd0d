//! Which nodes run each service, which are restarting it, and which wait for their turn.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    str::FromStr,
};

use granary_render::Owner;

use crate::ledger::Ledger;

/// With fewer, one slow node would stall a small pool.
const FEWEST_BY_PERCENTAGE: usize = 3;

/// How many of the nodes that run a service may be restarting it.
#[derive(Clone, Copy, Debug)]
pub enum MaxUnavailable {
    Nodes(usize),
    Percent(usize),
}

impl FromStr for MaxUnavailable {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%').map_or((text.parse(), false), |number| (number.parse(), true)) {
            (Ok(percent @ 1..=100), true) => Ok(Self::Percent(percent)),
            (Ok(nodes @ 1..), false) => Ok(Self::Nodes(nodes)),
            _ => Err("use a number of nodes above zero, or a share from 1% to 100%"),
        }
    }
}

#[derive(Default)]
struct Service {
    running: HashSet<Owner>,
    restarting: HashSet<Owner>,
}

pub struct Rollouts {
    limit: MaxUnavailable,
    services: HashMap<String, Service>,
    waiting: HashMap<String, BTreeSet<Owner>>,
}

impl Rollouts {
    pub fn new(limit: MaxUnavailable) -> Self {
        Self { limit, services: HashMap::new(), waiting: HashMap::new() }
    }

    /// Follows a change of a node's ledger.
    pub fn update(&mut self, owner: &Owner, old: &Ledger, new: &Ledger) {
        for name in old.values().flat_map(|account| account.restarting.iter().chain([&account.service])) {
            let Some(service) = self.services.get_mut(name) else { continue };
            service.running.remove(owner);
            service.restarting.remove(owner);
            if service.running.is_empty() && service.restarting.is_empty() {
                self.services.remove(name);
            }
        }
        for account in new.values() {
            self.services.entry(account.service.clone()).or_default().running.insert(owner.clone());
            if let Some(name) = &account.restarting {
                self.services.entry(name.clone()).or_default().restarting.insert(owner.clone());
            }
        }
    }

    /// How many nodes may be restarting a service.
    pub fn places(&self, name: &str) -> usize {
        let running = self.services.get(name).map_or(0, |service| service.running.len());
        match self.limit {
            MaxUnavailable::Nodes(nodes) => nodes,
            MaxUnavailable::Percent(percent) => (running * percent / 100).max(FEWEST_BY_PERCENTAGE),
        }
    }

    fn free_places(&self, name: &str) -> usize {
        self.places(name).saturating_sub(self.services.get(name).map_or(0, |service| service.restarting.len()))
    }

    pub fn may_restart(&self, owner: &Owner, name: &str) -> bool {
        self.free_places(name) > 0 || self.services.get(name).is_some_and(|service| service.restarting.contains(owner))
    }

    pub fn wait(&mut self, owner: &Owner, name: &str) {
        self.waiting.entry(name.to_owned()).or_default().insert(owner.clone());
    }

    /// As many waiting nodes as there are free places, so that one node's recovery does not wake them all.
    pub fn call_next(&mut self) -> Vec<Owner> {
        let mut waiting = std::mem::take(&mut self.waiting);
        let mut called = Vec::new();
        waiting.retain(|name, owners| {
            called.extend(std::iter::from_fn(|| owners.pop_first()).take(self.free_places(name)));
            !owners.is_empty()
        });
        self.waiting = waiting;
        called
    }
}
