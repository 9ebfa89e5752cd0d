//! Making objects present and absent.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Action, Target, Task, changes,
    report::Outcome,
    run::{Failure, Found, Run, pauses},
    upgrade,
};
use crate::api::{Address, ApiError, Apply, DEADLINE, Expect, Propagation};

impl Run<'_> {
    pub async fn present(&self, found: Found<'_>, object: &Value) -> Result<Outcome, Failure> {
        let Found { task, at, mut live, before } = found;
        let (target, noun) = (&task.target, task.target.noun());
        let object = &upgrade::completed(object, before);
        let dying = live.take_if(|live| is_terminating(live));
        if let Some(dying) = dying.as_ref().filter(|_| !self.test) {
            let grace = Duration::from_secs(dying["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0));
            let is_gone = |now: Option<&Value>| now.is_none_or(|now| uid(now) != uid(dying));
            let complaint = format!("{target} is still being deleted: run this again once it is gone");
            self.wait_until(at, DEADLINE.saturating_add(grace), is_gone, complaint).await?;
        }
        let after = match &live {
            Some(live) if matches!(task.action, Action::Exists(_)) => live.clone(),
            Some(live) => self.update(task, at, object, live).await?,
            None if self.test && dying.is_some() => self.as_new(at, object).await,
            None => self.create(task, at, object).await?,
        };
        if target.is_definition() && !self.test {
            let complaint = format!("{target} is not established: see its `status.conditions`");
            self.wait_until(at, DEADLINE, |now| now.is_some_and(is_established), complaint).await?;
        }

        let Some(before) = before.filter(|before| !is_terminating(before)) else {
            let changes = changes::creation(target, &after);
            return Ok(self.changed(target, Some(after), &noun, "created", changes));
        };
        let changes = changes::between(before, &after);
        // In a test, an object that an earlier state would make has no UID to compare.
        let is_recreated = uid(before) != uid(&after) && (live.is_some() || !self.test);
        if changes == json!({}) && !is_recreated {
            return Ok(Outcome::unchanged(format!("The {noun} is already in the desired state")));
        }
        Ok(self.changed(target, Some(after), &noun, if is_recreated { "recreated" } else { "updated" }, changes))
    }

    pub async fn absent(&self, Found { task, at, live, before }: Found<'_>) -> Result<Outcome, Failure> {
        let noun = task.target.noun();
        match before {
            None => return Ok(Outcome::unchanged(format!("The {noun} does not exist"))),
            Some(before) if is_terminating(before) => {
                return Ok(Outcome::unchanged(format!("The {noun} is already being deleted")));
            }
            Some(_) => {}
        }
        match &live {
            Some(live) if self.test => self.api.try_deleting(at, uid(live)).await?,
            Some(live) => self.api.delete(at, uid(live), Propagation::Background).await?,
            None => {}
        }
        let changes = json!({format!("kubernetes.{noun}"): {"old": "present", "new": "absent"}});
        Ok(self.changed(&task.target, None, &noun, "deleted", changes))
    }

    async fn create(&self, task: &Task, at: &Address, object: &Value) -> Result<Value, ApiError> {
        let how = Apply::new(Expect::Absent, self.test);
        let is_foreseen = |target: &Target| matches!(self.foreseen(target), Some(Some(_)));
        if task.definition().as_ref().is_some_and(is_foreseen) {
            return Ok(object.clone());
        }
        match self.api.apply(at, object, how).await {
            // What it stands on would come with the same run. Another namespace can still tell whether it is valid.
            Err(ApiError::Refused { code: 403 | 404, .. }) if task.foundations().iter().any(is_foreseen) => {
                let namespace = task.target.namespace.as_ref().map(|_| "default");
                let elsewhere = Address::new(&task.api_version, at.plural(), namespace, &task.target.name);
                match self.api.apply(&elsewhere, object, how).await {
                    Ok(_) | Err(ApiError::Stale | ApiError::Refused { code: 403 | 404, .. }) => Ok(object.clone()),
                    Err(error) => Err(error),
                }
            }
            other => Ok(other?.parsed()),
        }
    }

    async fn update(&self, task: &Task, at: &Address, object: &Value, live: &Value) -> Result<Value, Failure> {
        let mut owners = live["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        if let Some(owner) = owners.find(|owner| owner["controller"] == true)
            && object["metadata"]["ownerReferences"].is_null()
        {
            let [kind, name] = ["kind", "name"].map(|field| owner[field].as_str().unwrap_or_default());
            return Err(Failure::Refused(format!(
                "{} is controlled by {kind} {name}: change that instead",
                task.target
            )));
        }
        // Even an apply that changes nothing can give the object a new version, so a dry run comes first.
        let preview = self.api.supersede(at, object, live, true).await;
        let is_pod_outdated = task.target.is("", "Pod") && changes_spec(&preview, live);
        let after = match preview {
            // A pod would take a new image in place, but its init containers would not run again.
            _ if is_pod_outdated => {
                let how = Apply::new(Expect::Uid(uid(live)), self.test);
                self.api.recreate(at, object, uid(live), how).await?.parsed()
            }
            Ok(preview) if changes::between(live, &preview) == json!({}) => live.clone(),
            preview if self.test => preview?,
            _ => self.api.supersede(at, object, live, false).await?,
        };
        // The dry run of a replacement gives back the object as it was sent.
        Ok(if uid(&after).is_empty() { self.as_new(at, object).await } else { after })
    }

    /// An object whose name is taken, with the defaults that it would get, if a dry run under another name tells.
    async fn as_new(&self, at: &Address, object: &Value) -> Value {
        let mut twin = object.clone();
        let name = upgrade::remove(twin.get_mut("metadata"), "name").unwrap_or_default();
        twin["metadata"]["generateName"] = name.clone();
        let mut twin = self.api.create(at, &twin, true).await.unwrap_or(twin);
        twin["metadata"]["name"] = name;
        twin
    }

    async fn wait_until(
        &self,
        at: &Address,
        patience: Duration,
        holds: impl Fn(Option<&Value>) -> bool,
        complaint: String,
    ) -> Result<(), Failure> {
        for pause in pauses(patience) {
            if holds(self.api.get(at).await?.as_ref()) {
                return Ok(());
            }
            sleep(pause).await;
        }
        Err(Failure::Refused(complaint))
    }
}

fn changes_spec(preview: &Result<Value, ApiError>, live: &Value) -> bool {
    match preview {
        Ok(preview) => preview["spec"] != live["spec"],
        Err(error) => matches!(error, ApiError::Refused { code: 422, .. }),
    }
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn is_established(definition: &Value) -> bool {
    let mut conditions = definition["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}
