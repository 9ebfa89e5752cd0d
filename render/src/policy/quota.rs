//! A node's limits, and how much of them is taken.

use k8s_openapi::api::core::v1::Service;

use super::terms::{Limit, Measure};
use super::{Grant, Policy, remedy, wants};
use crate::{Kind, Manifest};

/// A number for each of [`Limit::ALL`].
pub(super) type Amounts = [usize; Limit::ALL.len()];

/// The highest of each limit among the defaults and these grants.
pub(super) fn limits(grants: &[&Grant]) -> Amounts {
    Limit::ALL.map(|limit| {
        let granted = grants.iter().flat_map(|grant| &grant.limits).filter(|(granted, _)| *granted == limit);
        granted.map(|(_, most)| *most).fold(limit.measure().default, usize::max)
    })
}

pub(super) fn refusal(node: &str, limit: Limit, most: usize, total: usize) -> String {
    let Measure { key, what, .. } = limit.measure();
    let remedy = remedy(node, &format!("{key}: {total}"));
    format!("the policy limits {what} to {most}, and this makes {total}; {remedy}")
}

/// Holds all that a node has in place to its limits.
///
/// Rendering sees one grain. A refused service keeps its last good version, so over several grains
/// a node could gather more than any one of them is allowed.
#[derive(Debug)]
pub struct Quota {
    node: String,
    most: Amounts,
    staying: Amounts,
    leaving: Amounts,
}

impl Policy {
    /// The quota of the node with this lower-case name, given its objects that are to stay and to be removed.
    pub fn quota<'a>(
        &self,
        node: &str,
        staying: impl IntoIterator<Item = &'a Manifest>,
        leaving: impl IntoIterator<Item = &'a Manifest>,
    ) -> Quota {
        let most = limits(&self.grants_to(node));
        Quota { node: node.to_owned(), most, staying: amounts(staying), leaving: amounts(leaving) }
    }
}

impl Quota {
    /// Counts a service's `new` objects in place of its `old` ones, or says why there is no room.
    ///
    /// Only growth is refused. What is leaving may take as much again, so that all can be replaced at once.
    pub fn replace<'a>(
        &mut self,
        old: impl IntoIterator<Item = &'a Manifest>,
        new: impl IntoIterator<Item = &'a Manifest>,
    ) -> Result<(), String> {
        let (old, new, mut staying) = (amounts(old), amounts(new), self.staying);
        for (index, limit) in Limit::ALL.into_iter().enumerate() {
            staying[index] = staying[index].saturating_sub(old[index]) + new[index];
            let (most, total) = (self.most[index], staying[index]);
            if new[index] <= old[index] {
                continue;
            }
            if total > most {
                return Err(refusal(&self.node, limit, most, total));
            }
            if total + self.leaving[index] > most.saturating_mul(2) {
                let what = limit.measure().what;
                return Err(format!("the policy limits {what} to {most}, so this waits until withdrawn ones are gone"));
            }
        }
        self.staying = staying;
        Ok(())
    }
}

pub(super) fn amounts<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Amounts {
    let mut sums = Amounts::default();
    for manifest in manifests {
        let json = Some(manifest.json.get()).filter(|_| manifest.id.kind == Kind::Service);
        let spec = json.and_then(|json| serde_json::from_str::<Service>(json).ok()?.spec);
        for (sum, limit) in sums.iter_mut().zip(Limit::ALL) {
            *sum += match (limit, manifest.id.kind) {
                (Limit::ConfigMaps, Kind::ConfigMap) | (Limit::Volumes, Kind::PersistentVolume) => 1,
                (Limit::ConfigBytes, Kind::ConfigMap) => manifest.json.get().len(),
                (Limit::Services, kind) => kind.is_workload().into(),
                _ => wants::amount(limit, 0, spec.as_ref()),
            };
        }
    }
    sums
}
