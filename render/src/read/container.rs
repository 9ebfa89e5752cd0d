//! A pod's containers and init containers.

use k8s_openapi::api::core::v1::{Container, SecurityContext};

use super::ports::PodPorts;
use super::probe::probe;
use super::resources::resources;
use super::variables::{imports, variables, word};
use super::volumes::Volumes;
use crate::model::non_empty;
use crate::reader::{Field, Table, Unique};
use crate::syntax::{DNS_LABEL, IMAGE_PART};

/// Reads the containers of one pod.
pub(super) struct Containers<'a> {
    volumes: &'a Volumes,
    host_network: bool,
    names: Unique<String>,
}

impl<'a> Containers<'a> {
    pub fn new(volumes: &'a Volumes, host_network: bool) -> Self {
        Self { volumes, host_network, names: Unique::new() }
    }

    /// The entries under `container`, which run side by side.
    pub fn main(&mut self, field: Field<'_>) -> Vec<Container> {
        if field.is_empty() {
            field.refuse("needs at least one container");
        }
        let mut ports = PodPorts::new(self.host_network);
        field.entries(|name, field| {
            field.check(name, &DNS_LABEL);
            field.table(|table| {
                let container = Container {
                    liveness_probe: table.get("liveness_probe|livenessProbe").and_then(|field| probe(field, 1)),
                    readiness_probe: table.get("readiness_probe|readinessProbe").and_then(|f| probe(f, i32::MAX)),
                    startup_probe: table.get("startup_probe|startupProbe").and_then(|field| probe(field, 1)),
                    ..self.container(Some(name.to_owned()), table, &mut ports)
                };
                table.without_effect("name", "here; the key above names the container");
                Some(container)
            })
        })
    }

    /// The items under `init_containers`, which run one after another and so may share ports.
    pub fn init(&mut self, field: Field<'_>) -> Vec<Container> {
        field.list(|item| {
            item.table(|table| {
                let name = table.require("name").and_then(|field| field.string(&DNS_LABEL));
                let probes = "liveness_probe|livenessProbe|readiness_probe|readinessProbe|startup_probe|startupProbe";
                table.without_effect(probes, "on an init container");
                Some(self.container(name, table, &mut PodPorts::new(self.host_network)))
            })
        })
    }

    fn container(&mut self, name: Option<String>, table: &mut Table<'_>, ports: &mut PodPorts) -> Container {
        if let Some(name) = &name {
            self.names.claim(table.field, "container name", name.clone());
        }
        Container {
            name: name.unwrap_or_default(),
            image: image(table),
            image_pull_policy: Some(pull_policy(table).to_owned()),
            command: non_empty(table.list("command", word)),
            args: non_empty(table.list("args", word)),
            env: table.get("variables").map(variables).and_then(non_empty),
            env_from: table.get("variables_from|env_from|envFrom").map(imports).and_then(non_empty),
            ports: table.get("ports").map(|field| ports.of_container(field)).and_then(non_empty),
            volume_mounts: table.get("volumes").and_then(|field| non_empty(self.volumes.mounts(field))),
            resources: table.get("resources").and_then(resources),
            security_context: table
                .flag("privileged")
                .then(|| SecurityContext { privileged: Some(true), ..Default::default() }),
            ..Default::default()
        }
    }
}

pub(crate) fn image(table: &mut Table<'_>) -> Option<String> {
    let registry = table.get("registry").filter(|field| field.value.as_text() != Some(""));
    let registry = registry.and_then(|field| field.matching(&IMAGE_PART));
    let tag = table.get("tag").and_then(|field| field.matching(&IMAGE_PART));
    let field = table.require("image")?;
    let name = field.matching(&IMAGE_PART)?;

    let last_part = name.rsplit('/').next().unwrap_or(name);
    if tag.is_some() && last_part.contains(':') {
        field.refuse("already has a tag or digest; remove that or `tag`");
    }
    let mut image = registry.map_or_else(|| name.to_owned(), |host| format!("{host}/{name}"));
    if repository(&image).bytes().any(|byte| byte.is_ascii_uppercase()) {
        field.warn("has upper-case letters in its path, which container runtimes refuse to pull");
    }
    if let Some(tag) = tag {
        image.extend([":", tag]);
    }
    Some(image)
}

/// An image reference without its host, tag and digest.
fn repository(image: &str) -> &str {
    let path = image.split_once('/').map_or(image, |(_host, path)| path);
    path.split([':', '@']).next().unwrap_or(path)
}

fn pull_policy(table: &mut Table<'_>) -> &'static str {
    let field = table.get("image_pull_policy|imagePullPolicy");
    let policy = field.and_then(|field| field.one_of(&["Always", "IfNotPresent", "Never"]));
    policy.unwrap_or("IfNotPresent")
}
