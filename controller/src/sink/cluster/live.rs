//! What the cluster holds, as far as watches and the answers to our own calls tell.

use std::collections::{HashMap, HashSet};

use granary_render::{DIGEST_ANNOTATION, INSTANCE_LABEL, Kind, Manifest, OWNER_ANNOTATION, ObjectId};
use serde_json::{Value, json};

use super::Rollout;
use crate::api::drift;

/// The part of a live object that Granary needs, kept small because there are thousands.
#[derive(Clone, Debug)]
pub struct Live {
    pub uid: String,
    pub version: u64,
    pub instance: Option<String>,
    pub owner: Option<String>,
    pub digest: Option<String>,
    pub terminating: bool,
    /// Whether kubectl has set fields that applying alone would leave in place.
    pub hand_edited: bool,
    /// The object as JSON, without what changes by itself.
    content: Box<str>,
    /// Whether `content` is what the API server made of our own apply, so that applying again would gain nothing.
    settled: bool,
    pub rollout: Rollout,
}

impl Live {
    pub fn of(kind: Kind, mut object: Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let metadata = &object["metadata"];
        let mut live = Self {
            uid: text(&metadata["uid"]).unwrap_or_default(),
            version: metadata["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or_default(),
            instance: text(&metadata["labels"][INSTANCE_LABEL]),
            owner: text(&metadata["annotations"][OWNER_ANNOTATION]),
            digest: text(&metadata["annotations"][DIGEST_ANNOTATION]),
            terminating: !metadata["deletionTimestamp"].is_null(),
            hand_edited: drift::is_hand_edited(&object),
            content: Box::default(),
            settled: false,
            rollout: Rollout::of(kind, &object),
        };
        if kind == Kind::Node {
            object = json!({"labels": object["metadata"]["labels"], "labellers": drift::labellers(&object)});
        } else {
            drift::strip_bookkeeping(&mut object);
        }
        live.content = object.to_string().into();
        live
    }

    pub fn settled(self) -> Self {
        Self { settled: true, ..self }
    }

    pub fn labels(&self) -> Value {
        serde_json::from_str::<Value>(&self.content).unwrap_or_default()["labels"].take()
    }

    /// Whether a Node has these labels, and no others from this installation.
    pub fn has_labels_by(&self, instance: &str, labels: &Value) -> bool {
        let node: Value = serde_json::from_str(&self.content).unwrap_or_default();
        let set_by_us = node["labellers"][drift::labeller(instance)].as_array().into_iter().flatten();
        let wanted = labels.as_object().into_iter().flatten();
        wanted.into_iter().all(|(key, value)| node["labels"][key] == *value)
            && set_by_us.filter_map(Value::as_str).all(|key| labels.get(key).is_some())
    }

    /// Whether there is nothing to apply.
    pub fn matches(&self, manifest: &Manifest) -> bool {
        let holds_all = || match (serde_json::from_str(manifest.json.get()), serde_json::from_str(&self.content)) {
            (Ok(mut wanted), Ok(live)) => {
                drift::strip_bookkeeping(&mut wanted);
                drift::contains(&live, &wanted)
            }
            _ => false,
        };
        self.digest.as_ref() == Some(&manifest.digest) && !self.hand_edited && (self.settled || holds_all())
    }

    fn same_content(&self, other: &Self) -> bool {
        (&self.uid, &self.content, self.hand_edited, self.terminating)
            == (&other.uid, &other.content, other.hand_edited, other.terminating)
    }
}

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
}

impl Cache {
    /// Takes in a sighting unless a later one is known.
    pub fn observe(&mut self, id: &ObjectId, mut live: Live) -> Change {
        let known = self.objects.get(id);
        if known.is_some_and(|known| known.version > live.version) {
            return Change::default();
        }
        let unchanged = known.filter(|known| known.same_content(&live));
        live.settled |= unchanged.is_some_and(|known| known.settled);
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

    pub fn rollout(&self, manifest: &Manifest) -> Option<&Rollout> {
        let live = self.objects.get(&manifest.id).or_else(|| self.finished_jobs.get(&manifest.id))?;
        (live.digest.as_ref() == Some(&manifest.digest)).then_some(&live.rollout)
    }

    pub fn observe_deletion(&mut self, id: &ObjectId, uid: &str) {
        if self.objects.get(id).is_some_and(|known| known.uid == uid) {
            self.finished_jobs.extend(self.objects.remove_entry(id).filter(|(_, job)| job.rollout.is_finished));
        }
    }

    /// Swaps in a complete list of one kind.
    pub fn replace(&mut self, kind: Kind, mut listed: HashMap<ObjectId, Live>) {
        for (id, known) in self.objects.extract_if(|id, _| id.kind == kind) {
            if let Some(live) = listed.get_mut(&id) {
                live.settled = known.settled && known.same_content(live);
            }
        }
        self.objects.extend(listed);
        self.listings.insert(kind, Listing::Complete);
    }
}
