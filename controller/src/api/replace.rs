//! Applying in the place of an object's earlier authors, whose fields go unless the new object has them too.

use serde_json::{Value, json};

use super::{Address, Api, ApiError, Apply, Expect, drift};

/// What the API server calls the old and the new Python client, and so Salt.
const SALT_MANAGERS: [&str; 2] = ["Swagger-Codegen", "OpenAPI-Generator"];

impl Api {
    /// Like [`Api::apply`], but also removes what kubectl or Salt has set, and shows that in a dry run too.
    pub async fn supersede(
        &self,
        at: &Address,
        object: &Value,
        live: &Value,
        dry_run: bool,
    ) -> Result<Value, ApiError> {
        let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
        let how = Apply::new(Expect::Uid(uid), dry_run);
        if !dry_run {
            self.take_fields(at, live, is_earlier_author).await?;
        }
        match self.apply(at, object, how).await.map(|applied| applied.parsed()) {
            Ok(applied) if !has_earlier_author(&applied) => Ok(applied),
            // A dry run cannot take fields over, so they are cut out here and the API server fills in the defaults.
            Ok(applied) if dry_run => self.replace(at, &without_earlier_authors(applied), true).await,
            // An object from before fields had managers gets them from its first apply.
            Ok(applied) => {
                self.take_fields(at, &applied, is_earlier_author).await?;
                Ok(self.apply(at, object, how).await?.parsed())
            }
            // The object may clash only with fields that would go, as an `exec` probe does with an `httpGet` one.
            Err(ApiError::Refused { code: 422, .. }) if dry_run && has_earlier_author(live) => {
                let mut object = object.clone();
                object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
                self.replace(at, &object, true).await
            }
            Err(error) => Err(error),
        }
    }
}

fn is_earlier_author(entry: &Value) -> bool {
    let is_salt = SALT_MANAGERS.iter().any(|name| entry["manager"] == *name) && entry["subresource"].is_null();
    is_salt || drift::is_hand_edit(entry)
}

fn has_earlier_author(object: &Value) -> bool {
    drift::managers(object).any(is_earlier_author)
}

fn without_earlier_authors(mut object: Value) -> Value {
    // The metadata always stays, for the name is in it.
    let (mut theirs, mut kept) = (json!({}), json!({"f:metadata": {}}));
    for entry in drift::managers(&object) {
        drift::unite(if is_earlier_author(entry) { &mut theirs } else { &mut kept }, &entry["fieldsV1"]);
    }
    remove_fields(&mut object, &theirs, &kept);
    object
}

/// In a field set, `f:` names a field, `k:` a list item by its keys, and `v:` one by its value.
fn remove_fields(value: &mut Value, doomed: &Value, kept: &Value) {
    for (step, below) in doomed.as_object().into_iter().flatten() {
        match (step.split_once(':'), &mut *value, kept.get(step)) {
            (Some(("f", name)), Value::Object(fields), None) => drop(fields.shift_remove(name)),
            (Some(("f", name)), Value::Object(fields), Some(kept)) => {
                fields.get_mut(name).into_iter().for_each(|field| remove_fields(field, below, kept));
            }
            (Some(("k" | "v", key)), Value::Array(items), kept) => {
                let key = serde_json::from_str(key).unwrap_or_default();
                match (items.iter().position(|item| drift::contains(item, &key)), kept) {
                    (Some(index), None) => drop(items.remove(index)),
                    (Some(index), Some(kept)) => remove_fields(&mut items[index], below, kept),
                    (None, _) => {}
                }
            }
            _ => {}
        }
    }
}
