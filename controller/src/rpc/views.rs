//! The fleet, as operators see it.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, stream};
use granary_pillar::Target;
use granary_proto as v1;
use granary_render::{ObjectId, Owner};
use jiff::Timestamp;

use super::{Answers, in_parts};
use crate::fleet::{Fleet, Node, NodeKey, SharedFleet};

/// The nodes of a target and, with `watch`, each again whenever it has changed.
pub fn list(fleet: SharedFleet, target: Target, watch: bool) -> Answers<v1::ListNodesResponse> {
    let changes = watch.then(|| fleet.lock().subscribe());
    let keys = fleet.node_keys();
    let look = move |key: &NodeKey| {
        let fleet = fleet.lock();
        fleet.node_by_key(key).filter(|node| node.is_in(&target)).map(|node| describe(&fleet, node))
    };
    let nodes = Vec::from_iter(keys.into_iter().filter_map(|key| Some((look(&key)?, key))));
    let sent: HashMap<_, _> = nodes.iter().filter(|_| watch).map(|(node, key)| (key.clone(), timeless(node))).collect();
    let first = in_parts(nodes.into_iter().map(|(node, _)| node), |nodes| v1::ListNodesResponse {
        nodes,
        forgotten: Vec::new(),
    });
    let Some(changes) = changes else { return first };
    let later = stream::unfold((changes, sent, look), |(changes, mut sent, look)| async move {
        let mut news = Vec::new();
        for key in changes.next().await {
            match look(&key) {
                Some(node) if sent.insert(key.clone(), timeless(&node)) != Some(timeless(&node)) => {
                    news.push(v1::ListNodesResponse { nodes: vec![node], forgotten: Vec::new() });
                }
                Some(_) => {}
                None => news.extend(
                    sent.remove(&key)
                        .map(|node| v1::ListNodesResponse { nodes: Vec::new(), forgotten: vec![node.name] }),
                ),
            }
        }
        Some((stream::iter(news).map(Ok), (changes, sent, look)))
    });
    first.chain(later.flatten()).boxed()
}

/// A connected node was last seen now, which is no news.
fn timeless(node: &v1::Node) -> v1::Node {
    v1::Node { last_seen: None, ..node.clone() }
}

fn describe(fleet: &Fleet, node: &Node) -> v1::Node {
    v1::Node {
        name: node.name().to_string(),
        connected: node.is_connected(),
        last_seen: node.last_seen().map(on_the_wire),
        agent_version: node.agent_version().to_owned(),
        report: Some(fleet.report(node)),
        accepted: node.is_accepted(),
        paused: fleet.is_paused(&node.owner()),
    }
}

pub fn in_full(fleet: &Fleet, node: &Node) -> v1::GetNodeResponse {
    let owner = node.owner();
    let objects = fleet.placed(&owner).map(|(key, entry, state)| v1::Placed {
        key: key.clone(),
        object: Some(owned(&owner, &entry.manifest.id)),
        file: entry.manifest.path.clone().unwrap_or_default(),
        state: state.into(),
    });
    v1::GetNodeResponse {
        node: Some(describe(fleet, node)),
        enrolled_at: Some(on_the_wire(node.enrolment().enrolled_at)),
        certified_until: Some(on_the_wire(node.enrolment().certified_until)),
        objects: objects.collect(),
    }
}

pub fn status(fleet: &SharedFleet) -> v1::GetStatusResponse {
    let census = fleet.census();
    let counts =
        |counts: BTreeMap<&str, u32>| counts.into_iter().map(|(state, count)| (state.to_owned(), count)).collect();
    v1::GetStatusResponse {
        nodes: counts(census.nodes),
        services: counts(census.services),
        held_removals: census.held_removals,
        paused_nodes: census.paused_nodes,
        control: Some(fleet.lock().control_report()),
    }
}

pub fn owned(owner: &Owner, id: &ObjectId) -> v1::OwnedObject {
    v1::OwnedObject {
        owner: owner.to_string(),
        kind: id.kind.to_string(),
        namespace: id.namespace.clone().unwrap_or_default(),
        name: id.name.clone(),
    }
}

fn on_the_wire(at: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: at.as_second(), nanos: at.subsec_nanosecond() }
}
