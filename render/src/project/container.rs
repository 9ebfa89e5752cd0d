//! A project pod's `images`, and the volumes that they mount.

use k8s_openapi::api::core::v1::{
    ConfigMapKeySelector, Container, ContainerPort, EnvVar, EnvVarSource, HostPathVolumeSource, ObjectFieldSelector,
    PersistentVolumeClaimVolumeSource, Probe, SecretKeySelector, SecurityContext, TCPSocketAction, Volume, VolumeMount,
};

use super::Project;
use super::service::{Port, ports};
use crate::fault::Printable;
use crate::model::non_empty;
use crate::read::container::image;
use crate::read::ports::number_or_name;
use crate::read::probe::{amount, exec, http};
use crate::read::resources::resources;
use crate::read::variables::variables;
use crate::reader::{Field, Table, Unique};
use crate::syntax::{DATA_KEY, DNS_LABEL, DNS_NAME, FIELD_PATH, HOST_PATH, MOUNT_PATH, SUB_PATH, dashed};
use crate::volume::Claim;

pub(super) struct Containers<'a> {
    project: &'a Project<'a>,
    pod: &'a str,
    service_ports: &'a [Port],
    host_network: bool,
    /// `None` unless the pod is a StatefulSet's.
    pub claims: Option<Vec<Claim>>,
    pub volumes: Vec<Volume>,
}

impl<'a> Containers<'a> {
    pub fn new(
        project: &'a Project<'a>,
        pod: &'a str,
        service_ports: &'a [Port],
        host_network: bool,
        claims: Option<Vec<Claim>>,
    ) -> Self {
        Self { project, pod, service_ports, host_network, claims, volumes: Vec::new() }
    }

    pub fn read(&mut self, field: Field<'_>) -> Vec<Container> {
        if field.is_empty() {
            field.refuse("needs at least one image");
        }
        let mut names = Unique::new();
        field.list(|item| {
            item.table(|table| {
                let container = self.container(table);
                names.claim(&item, "`name`", container.name.clone());
                Some(container)
            })
        })
    }

    fn container(&mut self, table: &mut Table<'_>) -> Container {
        let name = dashed(table.get("name").and_then(Field::text).unwrap_or(self.pod));
        table.field.check(&name, &DNS_LABEL);
        let pull = table.get("pull").and_then(|field| field.one_of(&["Always", "IfNotPresent", "Never"]));
        // Only the first image takes the Service's ports, since only one can listen on them.
        let service_ports = std::mem::take(&mut self.service_ports);
        let ports = table.get("ports").map_or_else(|| service_ports.to_vec(), ports);
        let mut mounts = table.list("mappings", |field| field.table(|table| self.mapping(table)));
        mounts.extend(table.list("hostpath", |field| field.table(|table| self.host_path(table))));
        let mut paths = Unique::new();
        mounts.iter().for_each(|mount| paths.claim(table.field, "`mount`", &mount.mount_path));

        let mut container = Container {
            name,
            image: image(table),
            image_pull_policy: Some(pull.unwrap_or("Always").to_owned()),
            command: non_empty(table.list("command", |word| word.text().map(str::to_owned))),
            args: non_empty(table.list("args", |word| word.text().map(str::to_owned))),
            env: table.get("env").map(environment).and_then(non_empty),
            ports: non_empty(self.ports(table.field, &ports)),
            resources: table.get("resources").and_then(resources),
            security_context: table
                .flag("privileged")
                .then(|| SecurityContext { privileged: Some(true), ..Default::default() }),
            ..Default::default()
        };
        table.list("probes", |field| field.table(|table| probe(table, &mut container)));
        Container { volume_mounts: non_empty(mounts), ..container }
    }

    fn ports(&self, field: &Field<'_>, ports: &[Port]) -> Vec<ContainerPort> {
        let mut listed: Vec<ContainerPort> = Vec::new();
        for Port { outer, inner } in ports.iter().copied() {
            if self.host_network && outer != inner {
                field.warn(format_args!("is on the host network, so its host port is {inner} and not {outer}"));
            }
            if listed.iter().all(|port| port.container_port != inner) {
                listed.push(ContainerPort {
                    container_port: inner,
                    host_port: self.host_network.then_some(inner),
                    ..Default::default()
                });
            }
        }
        listed
    }

    fn mapping(&mut self, table: &mut Table<'_>) -> Option<VolumeMount> {
        let sub_path = table.string("path", &SUB_PATH).filter(|path| !path.is_empty());
        let (mount, field) = (table.require("mount"), table.require("name")?);
        let name = dashed(field.text()?);
        let read_only = self.provide(field, &name)?.then_some(true);
        Some(VolumeMount { name, mount_path: mount?.string(&MOUNT_PATH)?, sub_path, read_only, ..Default::default() })
    }

    /// Gives the pod the volume of this name, and says whether it is read-only.
    fn provide(&mut self, field: Field<'_>, name: &str) -> Option<bool> {
        if let Some(claim) = self.claims.iter().flatten().find(|claim| claim.name == name) {
            return Some(claim.is_read_only);
        }
        if let Some((_, (claim_name, is_read_only))) = self.project.claims.iter().find(|(key, _)| key == name) {
            if self.volumes.iter().all(|volume| volume.name != name) {
                let claim = PersistentVolumeClaimVolumeSource { claim_name: claim_name.clone(), read_only: None };
                self.volumes.push(Volume {
                    name: name.to_owned(),
                    persistent_volume_claim: Some(claim),
                    ..Default::default()
                });
            }
            return Some(*is_read_only);
        }
        match (self.project.volumes.iter().find(|volume| volume.key == name), &mut self.claims) {
            (Some(volume), Some(claims)) => {
                claims.push(volume.claim());
                return Some(!volume.is_writable);
            }
            (Some(_), None) => field.refuse("only a StatefulSet can mount a local volume; set `kind`"),
            (None, _) => field
                .refuse(format_args!("add `{}` under `volumes` or `local_volumes`, or fix this name", Printable(name))),
        }
        None
    }

    fn host_path(&mut self, table: &mut Table<'_>) -> Option<VolumeMount> {
        let (mount, read_only) = (table.get("mount"), table.flag("read_only").then_some(true));
        let path = table.require("path")?.string(&HOST_PATH)?;
        let mount_path = mount.map_or(Some(path.clone()), |field| field.string(&MOUNT_PATH))?;
        let name = format!("host-{}", self.volumes.len() + 1);
        self.volumes.push(Volume {
            name: name.clone(),
            host_path: Some(HostPathVolumeSource { path, type_: None }),
            ..Default::default()
        });
        Some(VolumeMount { name, mount_path, read_only, ..Default::default() })
    }
}

/// A value may also be `secret@NAME/KEY`, `cm@NAME/KEY` or `fieldref@PATH`.
fn environment(field: Field<'_>) -> Vec<EnvVar> {
    let mut variables = variables(field);
    for variable in &mut variables {
        let Some((kind @ ("secret" | "cm" | "fieldref"), place)) =
            variable.value.as_ref().and_then(|value| value.split_once('@'))
        else {
            continue;
        };
        let key = place.split_once('/').filter(|(name, key)| (DNS_NAME.accepts)(name) && (DATA_KEY.accepts)(key));
        let mut source = EnvVarSource::default();
        match (kind, key.map(|(name, key)| (name.to_owned(), key.to_owned()))) {
            ("secret", Some((name, key))) => {
                source.secret_key_ref = Some(SecretKeySelector { name, key, optional: None })
            }
            ("cm", Some((name, key))) => {
                source.config_map_key_ref = Some(ConfigMapKeySelector { name, key, optional: None })
            }
            ("fieldref", _) if (FIELD_PATH.accepts)(place) => {
                source.field_ref = Some(ObjectFieldSelector { field_path: place.to_owned(), api_version: None });
            }
            _ => {
                field.refuse(format_args!("`{}` must be secret@NAME/KEY, cm@NAME/KEY or fieldref@PATH", variable.name))
            }
        }
        (variable.value, variable.value_from) = (None, Some(source));
    }
    variables
}

/// Without a `type`, a probe tests both liveness and readiness.
fn probe(table: &mut Table<'_>, container: &mut Container) -> Option<()> {
    let type_ = table.get("type").and_then(|field| field.one_of(&["liveness", "readiness", "startup"]));
    let mut probe = Probe {
        initial_delay_seconds: amount(table, "delay", i32::MAX),
        timeout_seconds: amount(table, "timeout", i32::MAX),
        period_seconds: amount(table, "period", i32::MAX),
        exec: table.get("command|cmd").map(exec),
        ..Default::default()
    };
    match (&probe.exec, table.field.value.get("path")) {
        (Some(_), _) => table.without_effect("port|path", "beside `command`"),
        (None, Some(_)) => probe.http_get = http(table),
        (None, None) => {
            probe.tcp_socket = Some(TCPSocketAction { port: number_or_name(table.require("port")?)?, host: None })
        }
    }
    match type_ {
        Some("liveness") => container.liveness_probe = Some(probe),
        Some("readiness") => container.readiness_probe = Some(probe),
        Some(_) => container.startup_probe = Some(probe),
        None => (container.liveness_probe, container.readiness_probe) = (Some(probe.clone()), Some(probe)),
    }
    Some(())
}
