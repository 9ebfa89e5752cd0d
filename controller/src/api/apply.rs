//! Applying one object: server-side apply, and the few changes that it cannot make alone.

use kube::core::response::StatusCause;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Address, Api, ApiError, Propagation, Sent, drift};

/// What the caller has seen at the object's address. If that no longer holds, nothing is written.
#[derive(Clone, Copy, Debug)]
pub enum Expect<'a> {
    Absent,
    Uid(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct Apply<'a> {
    pub expect: Expect<'a>,
    /// Take over the fields that kubectl has set, so that those which the object lacks are removed.
    pub take_over: bool,
    /// Whether a change to an immutable field may be made by deleting the object first.
    pub may_recreate: bool,
    /// A resource version. With it, a call that is held up on the way cannot overwrite a later one.
    pub unchanged_since: Option<u64>,
    pub dry_run: bool,
}

impl<'a> Apply<'a> {
    pub fn new(expect: Expect<'a>, dry_run: bool) -> Self {
        Self { expect, take_over: false, may_recreate: true, unchanged_since: None, dry_run }
    }
}

impl Api {
    /// Brings an object to the given form, and returns it as the API server has it.
    pub async fn apply(&self, at: &Address, object: &Value, mut how: Apply<'_>) -> Result<Sent, ApiError> {
        if how.take_over && !how.dry_run {
            self.take_over(at).await?;
            how.unchanged_since = None;
        }
        let error = match self.apply_once(at, object, how).await {
            Ok(applied) => return Ok(applied),
            Err(error) => error,
        };
        how.unchanged_since = None;
        match how.expect {
            Expect::Uid(uid) if error.is_only(is_leftover_rolling_update) => {
                self.switch_to_recreate(at, object, uid, how).await
            }
            Expect::Uid(uid)
                if error.is_only(|cause| is_immutable(object, cause) || is_leftover_rolling_update(cause)) =>
            {
                match error {
                    ApiError::Refused { code, message, causes } if !how.may_recreate => Err(ApiError::Refused {
                        code,
                        message: format!(
                            "`options: delete` is false, so it is not recreated for this change: {message}"
                        ),
                        causes,
                    }),
                    _ => self.recreate(at, object, uid, how).await,
                }
            }
            // Addresses are allocated before the name is looked at, so the holder may be the object itself.
            Expect::Absent if error.is_only(is_allocated) => match (self.get(at).await?, error) {
                (Some(_), _) => Err(ApiError::Stale),
                (None, ApiError::Refused { message, .. }) => {
                    self.validate(at, &without_allocations(object, |_| true)).await?;
                    Err(ApiError::Allocated(message))
                }
                (None, error) => Err(error),
            },
            _ => Err(error),
        }
    }

    async fn apply_once(&self, at: &Address, object: &Value, how: Apply<'_>) -> Result<Sent, ApiError> {
        let mut object = object.clone();
        match how.expect {
            // The version is ignored on creation and matches no live object, which makes this create-only in one call.
            Expect::Absent => object["metadata"]["resourceVersion"] = "1".into(),
            Expect::Uid(uid) => object["metadata"]["uid"] = uid.into(),
        }
        if let Some(version) = how.unchanged_since {
            object["metadata"]["resourceVersion"] = version.to_string().into();
        }
        match self.server_side_apply(at, &object, how.dry_run).await {
            // Validation comes before the version check, so these may be complaints about an object that exists.
            Err(error @ ApiError::Refused { code: 422, .. })
                if matches!(how.expect, Expect::Absent) && !error.is_only(is_allocated) =>
            {
                Err(if self.get(at).await?.is_some() { ApiError::Stale } else { error })
            }
            other => other,
        }
    }

    async fn take_over(&self, at: &Address) -> Result<(), ApiError> {
        let live = self.get(at).await?.ok_or(ApiError::Stale)?;
        self.take_fields(at, &live, drift::is_hand_edit).await
    }

    /// Counts some managers' fields as Granary's, so that the next apply removes those which it lacks.
    pub(super) async fn take_fields(
        &self,
        at: &Address,
        live: &Value,
        from: fn(&Value) -> bool,
    ) -> Result<(), ApiError> {
        if let Some(managers) = drift::with_fields_as_ours(live, from) {
            let version = &live["metadata"]["resourceVersion"];
            self.merge(at, &json!({"metadata": {"resourceVersion": version, "managedFields": managers}}), false)
                .await?;
        }
        Ok(())
    }

    /// The defaulted `rollingUpdate` block belongs to no manager, so applying cannot remove it.
    async fn switch_to_recreate(
        &self,
        at: &Address,
        object: &Value,
        uid: &str,
        how: Apply<'_>,
    ) -> Result<Sent, ApiError> {
        if how.dry_run {
            self.validate(at, object).await?;
            return as_if_sent(object);
        }
        let patch =
            json!({"metadata": {"uid": uid}, "spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
        self.merge(at, &patch, false).await?;
        self.take_over(at).await?;
        self.apply_once(at, object, how).await
    }

    /// Deletes the live object only once its replacement is known to be valid.
    pub async fn recreate(&self, at: &Address, object: &Value, uid: &str, how: Apply<'_>) -> Result<Sent, ApiError> {
        let live = self.get(at).await?.ok_or(ApiError::Stale)?;
        let held: Vec<&Value> = allocations(&live).collect();
        self.validate(at, &without_allocations(object, |wanted| held.contains(&wanted))).await?;
        if how.dry_run {
            return as_if_sent(object);
        }
        // A new StatefulSet with the same selector picks up the running pods of the old one.
        let keeps_pods = object["kind"] == "StatefulSet" && object["spec"]["selector"] == live["spec"]["selector"];
        self.delete(at, uid, if keeps_pods { Propagation::Orphan } else { Propagation::Background }).await?;
        self.apply_once(at, object, Apply { expect: Expect::Absent, ..how }).await
    }

    /// Whether the object could be created if its name were free. That the name is taken is the last thing checked.
    async fn validate(&self, at: &Address, object: &Value) -> Result<(), ApiError> {
        match self.create(at, object, true).await {
            Ok(_) | Err(ApiError::Stale) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// The answer to a dry run that the API server could not make in one call.
fn as_if_sent(object: &Value) -> Result<Sent, ApiError> {
    Ok(Sent::deserialize(object).map_err(kube::Error::SerdeError)?)
}

fn is_leftover_rolling_update(cause: &StatusCause) -> bool {
    cause.field == "spec.strategy.rollingUpdate" && cause.reason == "FieldValueForbidden"
}

fn is_allocated(cause: &StatusCause) -> bool {
    cause.message.contains("already allocated")
}

/// Whether a complaint is about changing a field that is known never to change in place.
fn is_immutable(object: &Value, StatusCause { field, message, .. }: &StatusCause) -> bool {
    let says_immutable = message.ends_with("field is immutable");
    match (object["kind"].as_str().unwrap_or_default(), field.as_str()) {
        ("Deployment" | "DaemonSet", "spec.selector") | ("Secret", "type") => says_immutable,
        ("Job", "spec.template" | "spec.selector" | "spec.completions") => says_immutable,
        ("StatefulSet", "spec") => message.contains("updates to statefulset spec"),
        ("StatefulSet", "spec.selector" | "spec.serviceName" | "spec.volumeClaimTemplates") => says_immutable,
        ("Service", "spec.clusterIP" | "spec.clusterIPs[0]") => {
            says_immutable || message.contains("may not change once set")
        }
        ("RoleBinding" | "ClusterRoleBinding", "roleRef") => {
            says_immutable || message.contains("cannot change roleRef")
        }
        ("Pod", "spec") => message.contains("pod updates may not"),
        _ => false,
    }
}

/// A Service's address and node ports.
fn allocations(service: &Value) -> impl Iterator<Item = &Value> {
    let ports = service["spec"]["ports"].as_array().into_iter().flatten();
    ports.map(|port| &port["nodePort"]).chain([&service["spec"]["clusterIP"]])
}

fn without_allocations(service: &Value, dropped: impl Fn(&Value) -> bool) -> Value {
    let mut service = service.clone();
    let drop_from = |parent: &mut Value, field: &str| {
        if let Some(parent) = parent.as_object_mut() {
            parent.retain(|name, value| name != field || value == "None" || !dropped(value));
        }
    };
    if let Some(spec) = service.get_mut("spec") {
        drop_from(spec, "clusterIP");
        spec.get_mut("ports")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(|port| drop_from(port, "nodePort"));
    }
    service
}
