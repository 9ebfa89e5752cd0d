//! A pod's volumes, and where its containers mount them.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, GlusterfsVolumeSource, HostPathVolumeSource, KeyToPath, PersistentVolumeClaimVolumeSource,
    SecretVolumeSource, Volume, VolumeMount,
};

use crate::fault::Printable;
use crate::model::non_empty;
use crate::reader::{Field, Table, Unique};
use crate::syntax::{DATA_KEY, DNS_LABEL, DNS_NAME, HOST_PATH, ITEM_PATH, MOUNT_PATH, SOME_TEXT, SUB_PATH};
use crate::volume::Claim;

const TYPES: &[&str] = &["hostPath", "emptyDir", "config_map", "secret", "claim", "persistentVolumeClaim", "glusterfs"];

#[derive(Default)]
pub(super) struct Volumes {
    valid: Vec<Volume>,
    /// Faulty volumes are here too, so that their mounts are not refused as well.
    declared: HashSet<String>,
    read_only: HashSet<String>,
}

impl Volumes {
    /// `default_version` ends the name of a ConfigMap whose volume gives neither a name nor a version.
    pub fn read(field: Field<'_>, default_version: Option<&str>) -> Self {
        let mut declared = HashSet::new();
        let valid = field.entries(|name, field| {
            declared.insert(name.to_owned());
            field.check(name, &DNS_LABEL);
            field.table(|table| volume(name, table, default_version))
        });
        Self { valid, declared, read_only: HashSet::new() }
    }

    /// A StatefulSet's claims are mounted by name, like volumes.
    pub fn with_claims(mut self, field: &Field<'_>, claims: &[Claim]) -> Self {
        for claim in claims {
            if !self.declared.insert(claim.name.clone()) {
                field.refuse(format_args!("has `{}` under both `volume` and `pvc`; rename one", claim.name));
            }
            self.read_only.extend(claim.is_read_only.then(|| claim.name.clone()));
        }
        self
    }

    pub fn into_vec(self) -> Vec<Volume> {
        self.valid
    }

    /// Reads one container's `volumes`.
    pub fn mounts(&self, field: Field<'_>) -> Vec<VolumeMount> {
        let mut paths = Unique::new();
        field.list(|item| {
            item.table(|table| {
                let name = table.require("name").and_then(|field| self.declared_name(field));
                let path = table.require("mount|mountPath|mount_path");
                let sub_path = table.get("sub_path|subPath").and_then(|f| f.matching(&SUB_PATH));
                let read_only =
                    table.flag("read_only|readOnly") || name.is_some_and(|name| self.read_only.contains(name));
                table.without_effect("type|path", "on a mount; it belongs under `volume`");

                let path = path?.matching(&MOUNT_PATH)?;
                paths.claim(&item, "`mount`", path.to_owned());
                Some(VolumeMount {
                    name: name?.to_owned(),
                    mount_path: path.to_owned(),
                    sub_path: sub_path.filter(|path| !path.is_empty()).map(str::to_owned),
                    read_only: read_only.then_some(true),
                    ..Default::default()
                })
            })
        })
    }

    fn declared_name<'a>(&self, field: Field<'a>) -> Option<&'a str> {
        let name = field.text()?;
        if !self.declared.contains(name) {
            field.refuse(format_args!("add `{}` under `volume`, or fix this name", Printable(name)));
        }
        Some(name)
    }
}

fn volume(name: &str, table: &mut Table<'_>, default_version: Option<&str>) -> Option<Volume> {
    let Some(type_) = table.require("type").and_then(|field| field.one_of(TYPES)) else {
        table.skip_rest();
        return None;
    };
    let mut volume = Volume { name: name.to_owned(), ..Default::default() };
    match type_ {
        "hostPath" => {
            let path = table.require("path").and_then(|field| field.string(&HOST_PATH));
            volume.host_path = path.map(|path| HostPathVolumeSource { path, type_: None });
        }
        "emptyDir" => volume.empty_dir = Some(Default::default()),
        "config_map" => volume.config_map = Some(config_map(name, table, default_version)),
        "secret" => {
            let secret_name =
                table.string("secret|secret_name|secretName", &DNS_NAME).or_else(|| Some(name.to_owned()));
            let optional = table.flag("optional").then_some(true);
            volume.secret = Some(SecretVolumeSource { secret_name, optional, items: items(table), default_mode: None });
        }
        "glusterfs" => volume.glusterfs = glusterfs(table),
        _ => {
            let claim_name = table.string("claim|claim_name|claimName", &DNS_NAME).unwrap_or_else(|| name.to_owned());
            let read_only = table.flag("read_only|readOnly").then_some(true);
            volume.persistent_volume_claim = Some(PersistentVolumeClaimVolumeSource { claim_name, read_only });
        }
    }
    let formula_keys = "name|mount|path|read_only|readOnly|endpoints|version|item";
    table.without_effect(formula_keys, format_args!("on a volume of type {type_}"));
    Some(volume)
}

fn config_map(volume: &str, table: &mut Table<'_>, default_version: Option<&str>) -> ConfigMapVolumeSource {
    let given = table.string("config_map|configMap", &DNS_NAME);
    let version = table.get("version");
    let suffix = version.and_then(Field::text).or(default_version.filter(|_| given.is_none()));
    let mut name = given.unwrap_or_else(|| volume.to_owned());
    name.extend(suffix.into_iter().flat_map(|suffix| ["-", suffix]));
    if let Some(version) = version.filter(|_| !(DNS_NAME.accepts)(&name)) {
        version.refuse(format_args!("ends the ConfigMap's name, which must be {}", DNS_NAME.description));
    }
    let optional = table.flag("optional").then_some(true);
    ConfigMapVolumeSource { name, optional, items: items(table), default_mode: None }
}

/// The keys of a ConfigMap or Secret that appear as files. With none, all do.
fn items(table: &mut Table<'_>) -> Option<Vec<KeyToPath>> {
    non_empty(table.get("item|items")?.members(|item| {
        item.table(|table| {
            let key = table.require("key").and_then(|field| field.string(&DATA_KEY));
            let path = table.string("path", &ITEM_PATH).or_else(|| key.clone());
            Some(KeyToPath { key: key?, path: path?, mode: None })
        })
    }))
}

fn glusterfs(table: &mut Table<'_>) -> Option<GlusterfsVolumeSource> {
    table.field.warn("Kubernetes accepts glusterfs volumes but cannot mount them since 1.26; use a claim");
    let endpoints = table.require("endpoints").and_then(|field| field.string(&SOME_TEXT));
    let path = table.require("path").and_then(|field| field.string(&SOME_TEXT));
    let read_only = table.flag("read_only|readOnly").then_some(true);
    Some(GlusterfsVolumeSource { endpoints: endpoints?, path: path?, read_only })
}
