//! The taints that a pod puts up with.

use k8s_openapi::api::core::v1::Toleration;

use crate::reader::Field;
use crate::syntax::{LABEL_KEY, LABEL_VALUE};

pub(super) fn toleration(field: Field<'_>) -> Option<Toleration> {
    field.table(|table| {
        let operator = table.get("operator").and_then(|field| field.one_of(&["Equal", "Exists"]));
        let any_value = operator == Some("Exists");
        let key = if any_value { table.get("key") } else { table.require("key") };
        let key = key.and_then(|field| field.string(&LABEL_KEY));
        let value = table.string("value", &LABEL_VALUE).filter(|value| !value.is_empty());
        let effect = table.get("effect").and_then(|f| f.one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]));
        let seconds = table.integer("seconds|toleration_seconds|tolerationSeconds", 0..=i32::MAX);

        if any_value && value.is_some() {
            field.refuse("the operator Exists takes no `value`; remove one of them");
        }
        if seconds.is_some() && effect != Some("NoExecute") {
            field.refuse("`seconds` needs the `effect` NoExecute");
        }
        Some(Toleration {
            key,
            value,
            operator: operator.map(str::to_owned),
            effect: effect.map(str::to_owned),
            toleration_seconds: seconds.map(i64::from),
        })
    })
}
