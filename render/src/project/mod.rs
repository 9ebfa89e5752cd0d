//! Projects: a namespace with local volumes, and pods in the vocabulary of the Ansible role that Granary takes over.
//!
//! The project itself, each class, each node's volume and each `pod` is a unit of its own.

mod container;
mod pod;
mod service;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::build::seal;
use crate::fault::{Printable, Report};
use crate::model::Pairs;
use crate::read::{self, labels};
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, dashed};
use crate::unit::Renderer;
use crate::volume::{self, LocalVolume};
use crate::{Kind, Manifest, Node, Site, Storage, Unit};

/// What the role also did.
const NOT_OUR_JOB: [(&str, &str); 4] = [
    ("oc", "Granary runs no `oc` scripts; declare the objects, or use `granary state apply`"),
    ("keys|ssl", "Granary generates no keys; make a Secret, and refer to it in `env`"),
    ("files", "Granary copies no static files; use a ConfigMap"),
    ("gluster|glusterfs|block_volumes", "Granary provisions no Gluster; list an existing claim under `volumes`"),
];

fn refuse_other_jobs(table: &mut Table<'_>) {
    NOT_OUR_JOB.iter().for_each(|(keys, reason)| table.forbid(keys, reason));
}

/// What a project's pods can refer to.
struct Project<'a> {
    name: &'a str,
    uids: Ids,
    gids: Ids,
    /// Existing claims by their key: the claim's name, and whether it is mounted read-only.
    claims: Vec<(String, (String, bool))>,
    volumes: Vec<LocalVolume>,
}

impl Project<'_> {
    fn file(&self, manifest: Manifest) -> Manifest {
        Manifest {
            path: Some(format!("projects/{}/{}-{}.yml", self.name, manifest.id.name, manifest.id.kind)),
            ..manifest
        }
    }
}

/// A group of pods. Those directly under the project are one without a name.
struct App {
    name: Option<String>,
    labels: Pairs,
    instantiate: bool,
    may_recreate: bool,
}

pub(crate) fn units(
    renderer: &mut Renderer<'_>,
    site: &dyn Site,
    storage: &Storage,
    name: &str,
    field: Field<'_>,
) -> Vec<Unit> {
    let (report, key) = (Report::default(), format!("project:{name}"));
    let (outer, field) = (field, field.reporting_to(&report));
    let mut units = Vec::new();
    let project = field.table(|table| {
        if !table.unless_off("enabled") {
            table.skip_rest();
            return None;
        }
        refuse_other_jobs(table);
        table.get("description");
        let [uids, gids] = ["uids", "gids"].map(|key| Ids::read(table.get(key)));
        let claims = table.get("volumes|extra_volumes").map(|field| field.entries(existing_claim)).unwrap_or_default();
        let mut project = Project { name, uids, gids, claims, volumes: Vec::new() };
        let volumes = table
            .get("local_volumes")
            .map(|field| field.entries(|key, field| local_volume(&project, site, storage, key, field)));
        let hosts: Vec<Vec<Node>>;
        (project.volumes, hosts) = volumes.into_iter().flatten().unzip();
        // Its pods would be rendered without what is faulty.
        if !field.is_sound() {
            table.skip_rest();
            return None;
        }
        for (volume, nodes) in project.volumes.iter().zip(hosts) {
            units.extend(volume_units(renderer, &project, volume, &nodes, field));
        }
        let nameless = App { name: None, labels: Pairs::new(), instantiate: true, may_recreate: true };
        units.extend(table.get("pods").into_iter().flat_map(|pods| pod::units(renderer, &project, &nameless, pods)));
        let apps = table
            .get("apps")
            .map(|apps| apps.entries(|key, field| app_units(renderer, &project, key, field, table.chosen(key))));
        units.extend(apps.into_iter().flatten().flatten());
        Some(project)
    });
    let namespace =
        Namespace { metadata: ObjectMeta { name: Some(name.to_owned()), ..Default::default() }, ..Default::default() };
    let namespace = project.and_then(|project| {
        Some(project.file(field.sealed(seal::manifest(&renderer.origin, Kind::Namespace, namespace))?))
    });
    let manifests = Vec::from_iter(namespace.filter(|namespace| !renderer.has(namespace)));
    let own = Unit::new(&key, name, Some(manifests), report, outer);
    // A misspelled switch such as `options` must not take effect as its default.
    if own.as_ref().is_some_and(|own| own.outcome.is_err()) {
        units.clear();
    }
    own.into_iter().chain(units).collect()
}

/// `uids` or `gids`.
struct Ids(Vec<(String, u32)>);

impl Ids {
    fn read(field: Option<Field<'_>>) -> Self {
        let id = |field: Field<'_>| match field.value.as_map() {
            Some(_) => field.table(|table| {
                table.without_effect("users|name", "here");
                volume::id(table.require("id")?)
            }),
            None => volume::id(field),
        };
        Self(field.map(|field| field.entries(|name, field| Some((name.to_owned(), id(field)?)))).unwrap_or_default())
    }

    fn named(&self, name: &str) -> Option<u32> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, id)| *id)
    }

    /// The id that a field names, or spells out.
    fn resolve(&self, field: Field<'_>) -> Option<u32> {
        let name = field.text()?;
        let id = self.named(name).or_else(|| name.parse().ok().filter(|id| i32::try_from(*id).is_ok()));
        if id.is_none() {
            field.refuse(format_args!(
                "`{}` is neither a number nor in the project's `uids` or `gids`",
                Printable(name)
            ));
        }
        id
    }

    fn of_directory(&self, choice: Option<Field<'_>>, project: &str) -> Option<u32> {
        choice.map_or_else(|| self.named(project).or(self.0.first().map(|(_, id)| *id)), |field| self.resolve(field))
    }
}

fn existing_claim(key: &str, field: Field<'_>) -> Option<(String, (String, bool))> {
    let read = |table: &mut Table<'_>| {
        refuse_other_jobs(table);
        let (name, is_writable) = (table.get("name").and_then(Field::text).map(dashed), table.unless_off("write"));
        table.without_effect("volume|path|capacity|access|mode|owner|group", "here: the claim must exist already");
        Some((name, !is_writable))
    };
    let (name, is_read_only) = if field.value.as_text() == Some("") { (None, false) } else { field.table(read)? };
    let name = name.unwrap_or_else(|| dashed(key));
    field.check(&name, &DNS_LABEL).then(|| (dashed(key), (name, is_read_only)))
}

fn local_volume(
    project: &Project<'_>,
    site: &dyn Site,
    storage: &Storage,
    key: &str,
    field: Field<'_>,
) -> Option<(LocalVolume, Vec<Node>)> {
    field.table(|table| {
        let uid = project.uids.of_directory(table.get("owner"), project.name);
        let gid = project.gids.of_directory(table.get("group"), project.name);
        let nodes = table.require("nodes").and_then(|field| nodes(site, field));
        let prefix =
            |name: String| if name.starts_with(project.name) { name } else { format!("{}-{name}", project.name) };
        let mut volume = LocalVolume::read(key, table, storage, project.name, prefix)?;
        (volume.uid, volume.gid) = (uid, gid);
        Some((volume, nodes?))
    })
}

/// The nodes that match, and those that are named outright but not known yet.
fn nodes(site: &dyn Site, field: Field<'_>) -> Option<Vec<Node>> {
    let mut nodes = site.nodes(&read::node_names(field)?);
    let names = field
        .one_or_more(|name| Some(Vec::from_iter(name.text()?.split(',').filter_map(|name| name.trim().parse().ok()))));
    for name in names.into_iter().flatten() {
        let node = Node { name, owns_short_name: true };
        if nodes.iter().all(|known| known.name.key() != node.name.key()) {
            nodes.push(node);
        }
    }
    if nodes.is_empty() {
        field.warn("matches no node so far");
    }
    Some(nodes)
}

fn volume_units(
    renderer: &mut Renderer<'_>,
    project: &Project<'_>,
    volume: &LocalVolume,
    nodes: &[Node],
    field: Field<'_>,
) -> Vec<Unit> {
    let key = format!("project:{}:volume:{}", project.name, volume.key);
    let mut units = Vec::from_iter(renderer.unit(&key, field, |renderer, field| {
        let class = field.sealed(volume.storage_class(&renderer.origin))?;
        Some(Vec::from_iter((!renderer.has(&class)).then(|| project.file(class))))
    }));
    for node in nodes {
        let name = format!("{}-{}", volume.prefix, node.label());
        let unit = renderer.unit(&format!("{key}:{}", node.name.key()), field, |renderer, field| {
            Some(vec![project.file(field.sealed(volume.on_node(&renderer.origin, &name, node))?)])
        });
        units.extend(unit.map(|unit| Unit { directory: Some(volume.directory(&node.name)), ..unit }));
    }
    units
}

/// The role keeps an app's switches under `apps`, and the rest in `body`, under the project's key of the same name.
fn app_units(
    renderer: &mut Renderer<'_>,
    project: &Project<'_>,
    key: &str,
    field: Field<'_>,
    body: Option<Field<'_>>,
) -> Option<Vec<Unit>> {
    field.table(|table| {
        let (provision, instantiate) = (table.unless_off("provision"), table.get("instantiate"));
        if !provision {
            table.skip_rest();
            return None;
        }
        if instantiate.is_none() {
            field.warn("writes files only; set `instantiate: true` to apply them");
        }
        let instantiate = instantiate.and_then(Field::boolean).unwrap_or(false);
        let mut read = |table: &mut Table<'_>| {
            refuse_other_jobs(table);
            let name = dashed(table.get("name").and_then(Field::text).unwrap_or(key));
            table.field.check(&name, &DNS_LABEL);
            let labels = table.get("labels").map(labels::free).unwrap_or_default();
            let options = table.get("options").and_then(|field| field.table(|table| Some(table.unless_off("delete"))));
            let app = App { name: Some(name), labels, instantiate, may_recreate: options.unwrap_or(true) };
            let pods = table.require("pods").filter(|pods| pods.is_sound())?;
            Some(pod::units(renderer, project, &app, pods))
        };
        match body {
            Some(body) => body.table(read),
            None => read(table),
        }
    })
}
