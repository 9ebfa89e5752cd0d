//! The labels of Nodes.

use serde_json::{Map, Value, json};

use super::{
    report::Outcome,
    run::{Failure, Found, Run},
};
use crate::api::drift;

pub enum Edit {
    Set(String, String),
    Remove(String),
    /// Remove all whose keys start with this and a slash.
    RemoveFolder(String),
}

impl Run<'_> {
    pub async fn label(&self, Found { task, at, live, before }: Found<'_>, edit: &Edit) -> Result<Outcome, Failure> {
        let node = &task.target.name;
        let Some(before) = before else {
            return Err(Failure::Refused(format!("there is no Node {node}: see `kubectl get nodes`")));
        };
        let old = before["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        let (noun, verb, patch) = edit.plan(&old);
        if patch.is_empty() {
            return Ok(Outcome::unchanged(match edit {
                Edit::Set(..) => "The label is already set and has the specified value".to_owned(),
                Edit::Remove(_) | Edit::RemoveFolder(_) => format!("The {noun} does not exist"),
            }));
        }
        if let Some(key) = controllers_label(before, &patch) {
            return Err(Failure::Refused(format!(
                "the label {key} of Node {node} is kept in place by Granary's controller: change it in the control pillar"
            )));
        }
        // In a test, the Node may be one that an earlier state would make.
        if live.is_some() || !self.test {
            self.api.merge(at, &json!({"metadata": {"labels": patch}}), self.test).await?;
        }

        let change =
            |(key, new): (&String, &Value)| (format!("{node}.{key}"), json!({"old": old.get(key), "new": new}));
        let changes = patch.iter().map(change).collect();
        let mut after = before.clone();
        after["metadata"]["labels"] = {
            let mut labels = old;
            labels.extend(patch);
            labels.into_iter().filter(|(_, value)| !value.is_null()).collect()
        };
        Ok(self.changed(&task.target, Some(after), noun, verb, changes))
    }
}

impl Edit {
    /// The words for it, and the merge patch that it takes.
    fn plan(&self, labels: &Map<String, Value>) -> (&'static str, &'static str, Map<String, Value>) {
        let removal = |is_doomed: &dyn Fn(&str) -> bool| {
            labels.keys().filter(|key| is_doomed(key)).map(|key| (key.clone(), Value::Null)).collect()
        };
        match self {
            Self::Set(key, value) => {
                let differs = labels.get(key).is_none_or(|old| old != value);
                let patch = differs.then(|| (key.clone(), value.as_str().into())).into_iter().collect();
                ("label", if labels.contains_key(key) { "updated" } else { "set" }, patch)
            }
            Self::Remove(name) => ("label", "deleted", removal(&|key| key == name)),
            Self::RemoveFolder(name) => {
                let folder = format!("{}/", name.trim_matches('/'));
                ("label folder", "deleted", removal(&|key| key.starts_with(&folder)))
            }
        }
    }
}

fn controllers_label(node: &Value, patch: &Map<String, Value>) -> Option<String> {
    let labellers = drift::labellers(node);
    let controllers = labellers.as_object()?.iter().filter(|(manager, _)| manager.starts_with(&drift::labeller("")));
    let mut keys = controllers.filter_map(|(_, keys)| keys.as_array()).flatten().filter_map(Value::as_str);
    keys.find(|key| patch.contains_key(*key)).map(str::to_owned)
}
