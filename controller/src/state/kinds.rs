//! Where each kind lives in the API.

use std::collections::{BTreeSet, HashMap};

use anyhow::Context;
use futures::future::try_join_all;

use super::{Action, State, is_built_in, upgrade};
use crate::api::{Address, Api, ApiError};

struct Resource {
    plural: String,
    is_namespaced: bool,
}

/// Gives each task its address, and a fault to each state whose kind neither the cluster nor the file defines.
pub async fn locate(api: &Api, states: &mut [State]) -> anyhow::Result<()> {
    let mut resources = served(api, states).await.context("cannot ask the cluster for its kinds")?;
    resources.extend(defined(states));
    for state in states {
        for task in &mut state.tasks {
            let (version, target) = (&task.api_version, &mut task.target);
            let Some(resource) = resources.get(&(version.clone(), target.kind.clone())) else {
                // Custom objects go with their definition.
                if !matches!(task.action, Action::Absent) || is_built_in(&target.group) {
                    let kind = &target.kind;
                    state.fault = Some(format!("the cluster has no {kind} in {version}: see `kubectl api-resources`"));
                }
                continue;
            };
            target.namespace.take_if(|_| !resource.is_namespaced);
            task.address = Some(Address::new(version, &resource.plural, target.namespace.as_deref(), &target.name));
            // The address says it, and a dry run may have to use another.
            if let Action::Present(object) | Action::Exists(object) = &mut task.action {
                upgrade::remove(object.get_mut("metadata"), "namespace");
            }
        }
    }
    Ok(())
}

async fn served(api: &Api, states: &[State]) -> Result<HashMap<(String, String), Resource>, ApiError> {
    let versions: BTreeSet<_> = states.iter().flat_map(|state| &state.tasks).map(|task| &task.api_version).collect();
    let lists = try_join_all(versions.iter().map(|version| api.resources(version))).await?;
    let mut served = HashMap::new();
    for (version, list) in versions.into_iter().zip(lists) {
        for found in list.into_iter().filter(|found| !found.name.contains('/')) {
            served.insert(
                (version.clone(), found.kind),
                Resource { plural: found.name, is_namespaced: found.namespaced },
            );
        }
    }
    Ok(served)
}

fn defined(states: &[State]) -> HashMap<(String, String), Resource> {
    let definitions = states.iter().flat_map(|state| &state.tasks).filter(|task| task.target.is_definition());
    let mut defined = HashMap::new();
    for (task, spec) in definitions.filter_map(|task| Some((task, &task.object()?["spec"]))) {
        let Some(((plural, group), kind)) = task.target.name.split_once('.').zip(spec["names"]["kind"].as_str()) else {
            continue;
        };
        for version in spec["versions"].as_array().into_iter().flatten().filter_map(|version| version["name"].as_str())
        {
            let resource = Resource { plural: plural.to_owned(), is_namespaced: spec["scope"] == "Namespaced" };
            defined.insert((format!("{group}/{version}"), kind.to_owned()), resource);
        }
    }
    defined
}
