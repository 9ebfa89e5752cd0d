//! A pod's volumes, and where its containers mount them.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{HostPathVolumeSource, Volume, VolumeMount};

use crate::fault::Printable;
use crate::reader::{Field, Table, Unique};
use crate::syntax::{DNS_LABEL, HOST_PATH, MOUNT_PATH, SUB_PATH};

#[derive(Default)]
pub(super) struct Volumes {
    valid: Vec<Volume>,
    /// Faulty volumes are here too, so that their mounts are not refused as well.
    declared: HashSet<String>,
}

impl Volumes {
    pub fn read(field: Field<'_>) -> Self {
        let mut declared = HashSet::new();
        let valid = field.entries(|name, field| {
            declared.insert(name.to_owned());
            field.check(name, &DNS_LABEL);
            field.table(|table| volume(name, table))
        });
        Self { valid, declared }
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
                let read_only = table.flag("read_only|readOnly");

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

fn volume(name: &str, table: &mut Table<'_>) -> Option<Volume> {
    let mut volume = Volume { name: name.to_owned(), ..Default::default() };
    match table.require("type").and_then(|field| field.one_of(&["hostPath", "emptyDir"])) {
        Some("hostPath") => {
            let path = table.require("path")?.matching(&HOST_PATH)?.to_owned();
            volume.host_path = Some(HostPathVolumeSource { path, type_: None });
        }
        Some("emptyDir") => volume.empty_dir = Some(Default::default()),
        _ => table.skip_rest(),
    }
    Some(volume)
}
