//! Volumes on nodes' own disks: one PersistentVolume for each node, their class, and claims on them.

use std::collections::BTreeMap;

use granary_pillar::NodeName;
use k8s_openapi::api::core::v1::{
    LocalVolumeSource, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume,
    PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeSpec, VolumeNodeAffinity,
    VolumeResourceRequirements,
};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::build::{Origin, seal};
use crate::fault::Printable;
use crate::model::Pairs;
use crate::quantity::Amount;
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, DNS_NAME, Syntax, dashed};
use crate::{INSTANCE_LABEL, Kind, Manifest, Node, WORKLOAD_LABEL};

const DEFAULT_CAPACITY: &str = "1Gi";

const PATH: Syntax = Syntax {
    accepts: |text| text.len() <= 1024 && !text.contains(char::is_control) && text.split('/').all(|part| part != ".."),
    description: "a path of at most 1024 bytes, without `..` or control characters",
};

/// Where each named disk is mounted, on every node that has it.
pub type Storage = BTreeMap<String, String>;

/// A directory that a node is to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory {
    /// The node.
    pub node: NodeName,
    /// Absolute, and without `.`, `..` or doubled slashes.
    pub path: String,
    /// Who is to own it.
    pub uid: Option<u32>,
    /// Its group.
    pub gid: Option<u32>,
    /// The volume's capacity in bytes.
    pub capacity: u64,
}

pub(crate) fn storage(field: Field<'_>) -> Storage {
    let disk = |name: &str, field: Field<'_>| {
        field.table(|table| {
            table.without_effect("type|path|size|servers", "here");
            let mount = table.require("mount")?;
            let path = mount.string(&PATH)?;
            if !path.starts_with('/') {
                mount.refuse("must be an absolute path");
            }
            Some((name.to_owned(), path))
        })
    };
    field.entries(disk).into_iter().collect()
}

/// An entry of `local_volumes`.
pub(crate) struct LocalVolume {
    /// With dashes for underscores.
    pub key: String,
    /// What its volumes' names start with.
    pub prefix: String,
    pub class: String,
    pub is_writable: bool,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    path: String,
    capacity: Amount,
}

impl LocalVolume {
    /// `folder` holds it on its disk unless its path is absolute. `prefix` makes its name unique in the cluster.
    pub fn read(
        key: &str,
        table: &mut Table<'_>,
        storage: &Storage,
        folder: &str,
        prefix: impl FnOnce(String) -> String,
    ) -> Option<Self> {
        let prefix = prefix(dashed(table.get("name").and_then(Field::text).unwrap_or(key)));
        if !(DNS_LABEL.accepts)(&prefix) {
            table.field.refuse(format_args!("the name `{}` must be {}", Printable(&prefix), DNS_LABEL.description));
        }
        let class = table.string("sc", &DNS_NAME).unwrap_or_else(|| format!("kaas-lst-{prefix}"));
        let (is_writable, capacity) =
            (table.flag("write"), capacity(table).or_else(|| Amount::parse(DEFAULT_CAPACITY)));
        let path = path(table, storage, folder);
        Some(Self {
            key: dashed(key),
            prefix,
            class,
            is_writable,
            uid: None,
            gid: None,
            path: path?,
            capacity: capacity?,
        })
    }

    pub fn directory(&self, node: &NodeName) -> Directory {
        let capacity = u64::try_from(self.capacity.thousandths / 1000).unwrap_or(u64::MAX);
        Directory { node: node.clone(), path: self.path.clone(), uid: self.uid, gid: self.gid, capacity }
    }

    /// The scheduler holds a volume's affinity against a Node's labels alone, so its name cannot be used here.
    pub fn on_node(&self, origin: &Origin<'_>, name: &str, node: &Node) -> serde_json::Result<Manifest> {
        let host = NodeSelectorRequirement {
            key: "kubernetes.io/hostname".to_owned(),
            operator: "In".to_owned(),
            values: Some(node.kubernetes_names()),
        };
        let terms = vec![NodeSelectorTerm { match_expressions: Some(vec![host]), match_fields: None }];
        let spec = PersistentVolumeSpec {
            access_modes: Some(vec!["ReadWriteOnce".to_owned()]),
            capacity: Some(space(self.capacity)),
            local: Some(LocalVolumeSource { path: self.path.clone(), fs_type: None }),
            node_affinity: Some(VolumeNodeAffinity { required: Some(NodeSelector { node_selector_terms: terms }) }),
            persistent_volume_reclaim_policy: Some("Retain".to_owned()),
            storage_class_name: Some(self.class.clone()),
            ..Default::default()
        };
        seal::manifest(
            origin,
            Kind::PersistentVolume,
            PersistentVolume { metadata: named(name), spec: Some(spec), status: None },
        )
    }

    pub fn storage_class(&self, origin: &Origin<'_>) -> serde_json::Result<Manifest> {
        let class = StorageClass {
            metadata: named(&self.class),
            provisioner: "kubernetes.io/no-provisioner".to_owned(),
            reclaim_policy: Some("Retain".to_owned()),
            volume_binding_mode: Some("WaitForFirstConsumer".to_owned()),
            ..Default::default()
        };
        seal::manifest(origin, Kind::StorageClass, class)
    }

    pub fn claim(&self) -> Claim {
        Claim {
            name: self.key.clone(),
            class: self.class.clone(),
            capacity: self.capacity,
            is_read_only: !self.is_writable,
        }
    }
}

fn path(table: &mut Table<'_>, storage: &Storage, folder: &str) -> Option<String> {
    let (disk, path) = (table.get("volume"), table.string("path", &PATH).unwrap_or_default());
    let mount = match disk {
        Some(disk) => {
            let mount = storage.get(disk.text()?);
            if mount.is_none() {
                disk.refuse("names no entry of `kubernetes:control:storage`; add it there, with its `mount`");
            }
            mount?
        }
        None if path.starts_with('/') => "",
        None => {
            table.field.refuse("needs a `volume`, or an absolute `path`");
            return None;
        }
    };
    let parts = [mount, if path.starts_with('/') { "" } else { folder }, &path];
    let parts = parts.into_iter().flat_map(|part| part.split('/')).filter(|part| !matches!(*part, "" | "."));
    Some(format!("/{}", Vec::from_iter(parts).join("/")))
}

fn capacity(table: &mut Table<'_>) -> Option<Amount> {
    let field = table.get("capacity")?;
    let amount = Amount::parse(field.text()?).filter(|amount| amount.is_whole() && amount.thousandths > 0);
    if amount.is_none() {
        field.refuse("must be a size such as 500Mi or 2Ti");
    }
    amount
}

/// A claim that a StatefulSet makes for each of its pods.
pub(crate) struct Claim {
    pub name: String,
    pub class: String,
    pub is_read_only: bool,
    capacity: Amount,
}

/// Reads `pvc`. An entry takes what it leaves out from the local volume of its name.
pub(crate) fn claims(field: Field<'_>, volumes: &[LocalVolume]) -> Vec<Claim> {
    let claim = |key: &str, field: Field<'_>| {
        let name = Some(dashed(key)).filter(|name| field.check(name, &DNS_LABEL))?;
        let local = volumes.iter().find(|volume| volume.key == name).map(LocalVolume::claim);
        let read = |table: &mut Table<'_>| Some((table.string("sc", &DNS_NAME), capacity(table)));
        let (class, capacity) = if field.value.as_text() == Some("") { (None, None) } else { field.table(read)? };
        let class = class.or_else(|| Some(local.as_ref()?.class.clone()));
        if class.is_none() {
            field.refuse("names no valid entry of `local_volumes`; add one, or give a storage class as `sc`");
        }
        let capacity =
            capacity.or(local.as_ref().map(|local| local.capacity)).or_else(|| Amount::parse(DEFAULT_CAPACITY));
        Some(Claim {
            name,
            class: class?,
            capacity: capacity?,
            is_read_only: local.is_some_and(|local| local.is_read_only),
        })
    };
    field.entries(claim)
}

impl Claim {
    pub fn template(&self, origin: &Origin<'_>, workload: &str) -> PersistentVolumeClaim {
        let labels = [(INSTANCE_LABEL, origin.instance), (WORKLOAD_LABEL, workload)];
        let labels = Pairs::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let spec = PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".to_owned()]),
            resources: Some(VolumeResourceRequirements { requests: Some(space(self.capacity)), limits: None }),
            storage_class_name: Some(self.class.clone()),
            ..Default::default()
        };
        PersistentVolumeClaim {
            metadata: ObjectMeta { labels: Some(labels), ..named(&self.name) },
            spec: Some(spec),
            status: None,
        }
    }
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), ..Default::default() }
}

fn space(capacity: Amount) -> BTreeMap<String, Quantity> {
    [("storage".to_owned(), Quantity(capacity.to_string()))].into()
}

/// A user or group id.
pub(crate) fn id(field: Field<'_>) -> Option<u32> {
    field.integer(0..=i32::MAX).map(i32::cast_unsigned)
}
