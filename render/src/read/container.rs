//! One entry under `container`.

use k8s_openapi::api::core::v1::{Container, SecurityContext};

use super::ports::PodPorts;
use super::variables::variables;
use super::volumes::Volumes;
use crate::model::non_empty;
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, IMAGE_PART};

pub(super) fn container(name: &str, field: Field<'_>, volumes: &Volumes, ports: &mut PodPorts) -> Option<Container> {
    field.check(name, &DNS_LABEL);
    field.table(|table| {
        Some(Container {
            name: name.to_owned(),
            image: image(table),
            image_pull_policy: Some(pull_policy(table).to_owned()),
            command: non_empty(table.list("command", word)),
            args: non_empty(table.list("args", word)),
            env: table.get("variables").map(variables).and_then(non_empty),
            ports: table.get("ports").map(|field| ports.of_container(field)).and_then(non_empty),
            volume_mounts: table.get("volumes").and_then(|field| non_empty(volumes.mounts(field))),
            security_context: table
                .flag("privileged")
                .then(|| SecurityContext { privileged: Some(true), ..Default::default() }),
            ..Default::default()
        })
    })
}

fn image(table: &mut Table<'_>) -> Option<String> {
    let registry = table.get("registry").and_then(|field| field.matching(&IMAGE_PART));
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

fn word(field: Field<'_>) -> Option<String> {
    field.text().map(str::to_owned)
}
