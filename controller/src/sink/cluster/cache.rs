//! What the cluster holds, as far as watches and the answers to our own calls tell.

use std::collections::{HashMap, HashSet};

use granary_render::{Kind, Manifest, ObjectId};

use super::{Live, Rollout};

/// How far the watch on a kind has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    Started,
    Failing(String),
    Complete,
}

/// What a sighting has changed.
#[derive(Default)]
pub struct Change {
    pub content: bool,
    pub rollout: bool,
}

#[derive(Default)]
pub struct Cache {
    pub objects: HashMap<ObjectId, Live>,
    pub listings: HashMap<Kind, Listing>,
    /// Workloads in the way of ours that had ready pods when last looked at. They are not watched.
    pub serving_strangers: HashSet<ObjectId>,
    /// Jobs that were deleted after they ended, perhaps before that reached their ledger.
    pub finished_jobs: HashMap<ObjectId, Live>,
    /// The version of the latest deletion that each kind's watch has shown.
    last_deletions: HashMap<Kind, u64>,
}

impl Cache {
    /// Takes in a sighting unless a later one is known.
    pub fn observe(&mut self, id: &ObjectId, mut live: Live) -> Change {
        let known = self.objects.get(id);
        if known.is_some_and(|known| known.version > live.version) {
            return Change::default();
        }
        let unchanged = known.filter(|known| known.same_content(&live));
        unchanged.into_iter().for_each(|known| live.settle_like(known));
        let change = Change {
            content: unchanged.is_none(),
            rollout: id.kind.is_workload()
                && known.is_none_or(|known| (&known.rollout, &known.digest) != (&live.rollout, &live.digest)),
        };
        self.serving_strangers.remove(id);
        self.finished_jobs.remove(id);
        self.objects.insert(id.clone(), live);
        change
    }

    /// Takes in the answer to an apply, unless the watch has overtaken it and seen the object go again.
    pub fn observe_answer(&mut self, id: &ObjectId, live: Live) -> Change {
        let may_be_gone = self.last_deletions.get(&id.kind).is_some_and(|deleted_at| *deleted_at >= live.version);
        if may_be_gone && !self.objects.contains_key(id) { Change::default() } else { self.observe(id, live) }
    }

    /// Notes that a sighting has been compared with its manifest, and holds all of it.
    pub fn settle(&mut self, id: &ObjectId, compared: &Live) {
        if let Some(known) = self.objects.get_mut(id).filter(|known| known.same_content(compared)) {
            known.settle();
        }
    }

    pub fn rollout(&self, manifest: &Manifest) -> Option<&Rollout> {
        let live = self.objects.get(&manifest.id).or_else(|| self.finished_jobs.get(&manifest.id))?;
        (live.digest.as_ref() == Some(&manifest.digest)).then_some(&live.rollout)
    }

    pub fn observe_deletion(&mut self, id: &ObjectId, gone: &Live) {
        let latest = self.last_deletions.entry(id.kind).or_default();
        *latest = gone.version.max(*latest);
        self.remove(id, &gone.uid);
    }

    pub fn remove(&mut self, id: &ObjectId, uid: &str) {
        if self.objects.get(id).is_some_and(|known| known.uid == uid) {
            self.finished_jobs.extend(self.objects.remove_entry(id).filter(|(_, job)| job.rollout.is_finished));
        }
    }

    /// Swaps in a complete list of one kind.
    pub fn replace(&mut self, kind: Kind, mut listed: HashMap<ObjectId, Live>) {
        for (id, known) in self.objects.extract_if(|id, _| id.kind == kind) {
            if let Some(live) = listed.get_mut(&id) {
                live.settle_like(&known);
            }
        }
        self.objects.extend(listed);
        self.listings.insert(kind, Listing::Complete);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_answer_does_not_bring_back_what_was_deleted_since() {
        let id = ObjectId { kind: Kind::Service, namespace: None, name: "web".into() };
        let at = |version: u64| {
            let json = format!(r#"{{"metadata": {{"uid": "u", "resourceVersion": "{version}"}}}}"#);
            Live::of(id.kind, &serde_json::from_str(&json).unwrap()).unwrap()
        };
        let mut cache = Cache::default();
        cache.observe(&id, at(5));
        cache.observe_deletion(&id, &at(6));
        cache.observe_answer(&id, at(5));
        assert!(cache.objects.is_empty());
        cache.observe_answer(&id, at(7));
        assert_eq!(cache.objects[&id].version, 7);
    }
}
