//! Holds one node's definitions against the policy, and words each refusal with the grant that would lift it.

use std::collections::HashSet;
use std::fmt::Write;

use super::quota::{self, Amounts};
use super::terms::{EVERY_TAINT, Limit, Subject, Wording};
use super::{Grant, Policy, remedy, wants};
use crate::Manifest;
use crate::model::{DEFAULT_NAMESPACE, Definition};
use crate::reader::Field;
use crate::roster::Seat;

const HOST_TOPOLOGY: &str = "kubernetes.io/hostname";

pub(crate) struct Judge<'a> {
    seat: &'a Seat<'a>,
    grants: Vec<&'a Grant>,
    most: Amounts,
    /// What the definitions so far take. Denied ones count, since they may be running.
    taken: Amounts,
}

impl<'a> Judge<'a> {
    pub fn new(policy: &'a Policy, seat: &'a Seat<'a>) -> Self {
        let grants = policy.grants_to(seat.key());
        Self { seat, most: quota::limits(&grants), grants, taken: Default::default() }
    }

    /// Denies all that a valid definition may not have.
    pub fn hear(&mut self, field: Field<'_>, definition: &Definition) {
        let mut seen = HashSet::new();
        wants::named(definition, &mut |subject, value| {
            if !self.allows(subject, value, &definition.namespace) && seen.insert((subject, value.to_owned())) {
                field.deny(|| self.refusal(subject, value, &definition.namespace));
            }
        });
        let (replicas, service) = (definition.workload.replicas(), definition.service.as_ref());
        self.count(field, Limit::ALL.map(|limit| wants::amount(limit, replicas, service)));
    }

    /// A grant of `config_maps` lets a node read them. Making one is a matter of `names`.
    pub fn hear_config_map(&mut self, field: Field<'_>, manifest: &Manifest) {
        let (name, namespace) = (&manifest.id.name, manifest.id.namespace.as_deref().unwrap_or_default());
        self.require(field, Subject::Namespace, namespace, namespace);
        if !self.is_own(Subject::ConfigMap, name) && !self.is_granted(Subject::Name, name, namespace) {
            field.deny(|| self.refusal(Subject::Name, name, namespace));
        }
        self.count(field, quota::amounts([manifest]));
    }

    /// A volume is offered to every claim of its class. Says whether that class is the node's own.
    pub fn hear_volume(&mut self, field: Field<'_>, volume: &Manifest, class: &str) -> bool {
        self.require(field, Subject::Name, &volume.id.name, DEFAULT_NAMESPACE);
        self.require(field, Subject::StorageClass, class, DEFAULT_NAMESPACE);
        self.count(field, quota::amounts([volume]));
        self.is_own(Subject::StorageClass, class)
    }

    fn require(&self, field: Field<'_>, subject: Subject, value: &str, namespace: &str) {
        if !self.allows(subject, value, namespace) {
            field.deny(|| self.refusal(subject, value, namespace));
        }
    }

    fn allows(&self, subject: Subject, value: &str, namespace: &str) -> bool {
        self.is_own(subject, value) || self.is_granted(subject, value, namespace)
    }

    fn is_granted(&self, subject: Subject, value: &str, namespace: &str) -> bool {
        self.grants.iter().any(|grant| grant.allows(self.seat, subject, value, namespace))
    }

    fn count(&mut self, field: Field<'_>, amounts: Amounts) {
        for (index, (limit, amount)) in Limit::ALL.into_iter().zip(amounts).enumerate() {
            let total = if limit == Limit::Replicas { amount } else { self.taken[index] + amount };
            self.taken[index] = total;
            if amount > 0 && total > self.most[index] {
                field.deny(|| quota::refusal(self.seat.key(), limit, self.most[index], total));
            }
        }
    }

    /// Whether it needs no grant.
    fn is_own(&self, subject: Subject, value: &str) -> bool {
        match subject {
            Subject::Namespace => value == DEFAULT_NAMESPACE,
            Subject::TopologyKey => value == HOST_TOPOLOGY,
            Subject::ClusterIp => value == "None",
            _ => self.owner(subject, value) == Some(self.seat.key()),
        }
    }

    fn owner(&self, subject: Subject, name: &str) -> Option<&str> {
        match subject {
            Subject::Name | Subject::StorageClass => self.seat.owner_of_name(name),
            Subject::ConfigMap => self.seat.owner_of_config_map(name),
            Subject::Claim => self.seat.owner_of_claim(name),
            _ => None,
        }
    }

    /// `value` has passed its syntax, so it holds no quote, control character or glob.
    fn refusal(&self, subject: Subject, value: &str, namespace: &str) -> String {
        let Wording { key, noun, .. } = subject.wording();
        let mut text = format!("the policy does not allow {noun} `{value}`");
        let mut entries = format!("{key}: ['{value}']");
        if subject.is_namespaced() && namespace != DEFAULT_NAMESPACE {
            text.extend([" in `", namespace, "`"]);
            entries = format!("namespaces: ['{namespace}'], {entries}");
        }
        let can_be_own = matches!(subject, Subject::Name | Subject::ConfigMap | Subject::Claim | Subject::StorageClass);
        match (self.owner(subject, value), self.seat.labels().last()) {
            (Some(owner), _) => _ = write!(text, ", which belongs to node/{owner}"),
            (None, Some(label)) if can_be_own => _ = write!(text, " (this node's own end in `-{label}`)"),
            _ if value == EVERY_TAINT => text += ", which is every taint",
            _ => {}
        }
        format!("{text}; {}", remedy(self.seat.key(), &entries))
    }
}
