//! What a node has published: the text that is stored, and the grains read from it.

use std::sync::{Arc, OnceLock};

use granary_pillar::{NodeName, Value, grain};
use granary_runtime::output::clipped;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fleet, Node};

/// Far more than the facts of a host with hundreds of interfaces.
const MAX_FACTS_BYTES: usize = 256 << 10;
const MAX_PROBLEM_CHARS: usize = 4096;
const MAX_DIGEST_CHARS: usize = 128;

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub revision: u64,
    pub digest: String,
    pub received_at: Timestamp,
    pub agent_version: String,
    pub facts: String,
    /// The last good grain file.
    pub grain: Option<String>,
    /// Why the node's files are not what is in effect.
    pub problems: Vec<String>,
}

#[derive(Debug)]
pub struct Published {
    pub snapshot: Arc<Snapshot>,
    /// The grain file laid over the host facts.
    pub grains: Value,
    json: OnceLock<Box<str>>,
}

impl Fleet {
    /// The nodes that have an entry in the mine, in order of name.
    pub fn publishers(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|node| node.published().is_some())
    }
}

impl Published {
    fn new(name: &NodeName, snapshot: Arc<Snapshot>, facts: Option<Value>, grain: Option<Value>) -> Self {
        let mut grains = grain::merge(name, facts.unwrap_or_default(), grain.unwrap_or_default());
        if let Value::Map(grains) = &mut grains {
            grains.shrink_to_fit();
        }
        Self { snapshot, grains, json: OnceLock::new() }
    }

    pub fn restore(name: &NodeName, snapshot: Arc<Snapshot>) -> Self {
        let facts = read_facts(&snapshot.facts).ok();
        let grain = snapshot.grain.as_deref().and_then(|text| grain::parse(text).ok());
        Self::new(name, snapshot, facts, grain)
    }

    /// Takes in what an agent sent. Whatever is absent or unusable in it stays as it was in `previous`.
    pub fn next(name: &NodeName, previous: Option<&Self>, sent: granary_proto::Snapshot, agent_version: &str) -> Self {
        let mut problems =
            Vec::from_iter((!sent.problem.is_empty()).then(|| clipped(&sent.problem, MAX_PROBLEM_CHARS)));
        let fresh_facts = Some(sent.facts).filter(|text| !text.is_empty()).and_then(|text| {
            let facts =
                read_facts(&text).map_err(|fault| problems.push(format!("the host facts were refused: {fault}")));
            Some((text, facts.ok()?))
        });
        let last_facts = || {
            let text = previous?.snapshot.facts.clone();
            read_facts(&text).ok().map(|facts| (text, facts))
        };
        let (facts_text, facts) = fresh_facts.or_else(last_facts).unzip();
        let last_good = || {
            let text = previous?.snapshot.grain.clone()?;
            grain::parse(&text).ok().map(|grain| (text, grain))
        };
        let fresh = sent.grain.and_then(|text| {
            let mut grain = grain::parse(&text).map_err(|fault| problems.push(format!("the grain was refused: {fault}"))).ok()?;
            let services = || last_good()?.1.get("kubernetes").cloned();
            match &mut grain {
                Value::Map(map) if !map.contains_key("kubernetes") && let Some(services) = services() => {
                    problems.push("the grain file has no `kubernetes` key, so its last services stay: write `kubernetes: {}` to remove them".into());
                    map.insert("kubernetes".into(), services);
                    grain::to_text(&grain).ok().map(|text| (text, grain))
                }
                _ => Some((text, grain)),
            }
        });
        let (grain_text, grain) = fresh.or_else(last_good).unzip();
        let snapshot = Snapshot {
            revision: sent.revision,
            digest: clipped(&sent.digest, MAX_DIGEST_CHARS),
            received_at: Timestamp::now(),
            agent_version: agent_version.to_owned(),
            facts: facts_text.unwrap_or_default(),
            grain: grain_text,
            problems,
        };
        Self::new(name, Arc::new(snapshot), facts, grain)
    }

    /// The grains as JSON. It is kept from the first time that it is asked for, so later readers only copy it.
    pub fn json(&self) -> &str {
        self.json.get_or_init(|| serde_json::to_string(&self.grains).unwrap_or_default().as_str().into())
    }

    /// What the node wants to run, if it has ever said.
    pub fn declaration(&self) -> Option<&Value> {
        self.grains.get("kubernetes")
    }
}

impl AsRef<Value> for Published {
    fn as_ref(&self) -> &Value {
        &self.grains
    }
}

fn read_facts(text: &str) -> Result<Value, String> {
    if text.len() > MAX_FACTS_BYTES {
        return Err(format!("they are larger than {} KiB", MAX_FACTS_BYTES >> 10));
    }
    let mut facts = grain::parse(text).map_err(|fault| fault.to_string())?;
    if let Value::Map(facts) = &mut facts {
        // Only the grain file declares services.
        facts.shift_remove("kubernetes");
    }
    Ok(facts)
}
