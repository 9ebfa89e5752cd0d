//! Renders what one node's grain asks for.

use granary_pillar::{NodeName, Value};

use crate::build::Origin;
use crate::fault::Report;
use crate::policy::Judge;
use crate::reader::Field;
use crate::roster::Seat;
use crate::syntax::{DNS_NAME, FILE_NAME, dashed};
use crate::unit::Renderer;
use crate::volume::{self, LocalVolume};
use crate::{
    Context, Manifest, Owner, Policy, Rendering, Roster, Storage, Unit, config_map, model::DEFAULT_NAMESPACE, read,
};

/// The key of the definition under `kubernetes:service`, as in the pillar.
const LOCAL: &str = "local";

/// The node that a grain came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// The name in its certificate.
    pub name: NodeName,
    /// Whether the first label of that name means this node and no other.
    pub owns_short_name: bool,
}

impl Node {
    /// What ends the names of its volumes.
    pub(crate) fn label(&self) -> String {
        dashed(if self.owns_short_name { self.name.short() } else { self.name.as_str() })
    }

    /// The names that its Kubernetes Node may have, the full one first.
    pub fn kubernetes_names(&self) -> Vec<String> {
        let full = self.name.key().replace('_', "-");
        let short = full.split_once('.').filter(|_| self.owns_short_name);
        let short = short.map(|(short, _)| short.to_owned());
        [full].into_iter().chain(short).collect()
    }
}

/// Renders the value of a grain's `kubernetes` key. An empty map is nothing to run.
pub fn node(context: &Context<'_>, policy: &Policy, roster: &Roster, node: &Node, kubernetes: &Value) -> Rendering {
    let seat = Seat::new(roster, node);
    let mut pin = node.kubernetes_names();
    let rival = pin.iter().find_map(|host| seat.rival_for_host(host));
    pin.retain(|host| (DNS_NAME.accepts)(host) && seat.rival_for_host(host).is_none());
    let origin = Origin { instance: context.instance, owner: Owner::Node(node.name.key().into()), pin: Some(&pin) };
    let mut grain = Grain {
        node,
        seat: &seat,
        rival,
        judge: Judge::new(policy, &seat),
        renderer: Renderer::new(origin),
        volumes: Vec::new(),
        faulty_volumes: Vec::new(),
    };

    let report = Report::default();
    let units = Field::root("kubernetes", kubernetes, &report).table(|table| {
        let volumes = table.nullable("local_volumes").map(|volumes| {
            volumes.entries(|key, field| {
                field.check(key, &FILE_NAME).then(|| grain.volume(key, field, context.storage))?
            })
        });
        // A key without a value may be a file that was cut short, so null is a fault here.
        let mut units = Vec::from_iter(table.nullable("service").and_then(|field| grain.service(LOCAL, field)));
        if let Some(services) = table.nullable("services") {
            units.extend(services.entries(|key, field| {
                if key == LOCAL {
                    field.refuse("this key stands for `kubernetes:service`; move or rename it");
                    return None;
                }
                field.check(key, &FILE_NAME).then(|| grain.service(key, field))?
            }));
        }
        if let Some(maps) = table.nullable("configmap") {
            units.extend(maps.entries(|key, field| field.check(key, &DNS_NAME).then(|| grain.config_map(key, field))?));
        }
        units.extend(volumes.into_iter().flatten());
        Some(units)
    });
    Rendering::new(units.unwrap_or_default(), None, report)
}

/// Renders the entries of one node's grain.
struct Grain<'a> {
    node: &'a Node,
    seat: &'a Seat<'a>,
    /// Another node that has one of its Kubernetes Node's names.
    rival: Option<&'a str>,
    judge: Judge<'a>,
    renderer: Renderer<'a>,
    volumes: Vec<LocalVolume>,
    faulty_volumes: Vec<String>,
}

impl Grain<'_> {
    fn service(&mut self, key: &str, field: Field<'_>) -> Option<Unit> {
        let (node, rival, is_pinned) =
            (self.node, self.rival, self.renderer.origin.pin.is_some_and(|pin| !pin.is_empty()));
        let name = node.name.as_str();
        let (volumes, faulty) = (std::mem::take(&mut self.volumes), self.faulty_volumes.clone());
        let unit = self.unit(key, (key != LOCAL).then_some(key), field, |renderer, judge, stem, field| {
            renderer.definition(field, stem, |field| {
                if let Some(rival) = rival.filter(|_| !is_pinned) {
                    field
                        .refuse(format_args!("the Kubernetes Node `{name}` belongs to node/{rival}; rename this node"));
                } else if !is_pinned || !(FILE_NAME.accepts)(name) {
                    field.refuse(format_args!("no Kubernetes Node can be named `{name}`; rename the node"));
                }
                let definition = read::definition(field, Some(node.name.short()), &volumes)?;
                for claim in definition.workload.claims().iter().filter(|claim| faulty.contains(&claim.name)) {
                    field.refuse(format_args!(
                        "claims the local volume `{}`, which is faulty; mend that first",
                        claim.name
                    ));
                }
                if field.is_sound() {
                    judge.hear(field, &definition);
                }
                Some(definition)
            })
        });
        self.volumes = volumes;
        unit
    }

    fn volume(&mut self, key: &str, field: Field<'_>, storage: &Storage) -> Option<Unit> {
        let (node, mut read) = (self.node, None);
        let unit = self.unit(&format!("volume:{key}"), Some(key), field, |renderer, judge, stem, field| {
            let volume = field.table(|table| {
                let (uid, gid) = (table.get("uid").and_then(volume::id), table.get("gid").and_then(volume::id));
                table.forbid("nodes", "a node's volumes are on itself; leave this out");
                let suffix = format!("-{}", node.label());
                let own = |name: String| if name.ends_with(&suffix) { name } else { name + &suffix };
                let mut volume = LocalVolume::read(key, table, storage, DEFAULT_NAMESPACE, own)?;
                (volume.uid, volume.gid) = (uid, gid);
                Some(volume)
            });
            let volume = read.insert(volume.filter(|_| field.is_sound())?);
            let at = |file, manifest| Manifest { path: Some(format!("volumes/{stem}-{file}.yml")), ..manifest };
            let disk = at("PersistentVolume", field.sealed(volume.on_node(&renderer.origin, &volume.prefix, node))?);
            let class = at("StorageClass", field.sealed(volume.storage_class(&renderer.origin))?);
            // A granted class is the operator's to make.
            let makes_class = judge.hear_volume(field, &disk, &volume.class) && !renderer.has(&class);
            Some(makes_class.then_some(class).into_iter().chain([disk]).collect())
        })?;
        let directory = read.as_ref().filter(|_| unit.outcome.is_ok()).map(|volume| volume.directory(&node.name));
        self.faulty_volumes.extend(read.is_none().then(|| dashed(key)));
        self.volumes.extend(read);
        Some(Unit { directory, ..unit })
    }

    fn config_map(&mut self, key: &str, field: Field<'_>) -> Option<Unit> {
        self.unit(&format!("configmap:{key}"), Some(key), field, |renderer, judge, stem, field| {
            let manifests = config_map::manifests(&renderer.origin, key, stem, field, None)?;
            manifests.iter().filter(|_| field.is_sound()).for_each(|manifest| judge.hear_config_map(field, manifest));
            Some(manifests)
        })
    }

    /// `render` is given the start of its files' names: the node's name, and then `suffix`.
    fn unit(
        &mut self,
        key: &str,
        suffix: Option<&str>,
        field: Field<'_>,
        render: impl FnOnce(&mut Renderer<'_>, &mut Judge<'_>, &str, Field<'_>) -> Option<Vec<Manifest>>,
    ) -> Option<Unit> {
        let name = &self.node.name;
        let stem = suffix.map_or_else(|| name.to_string(), |suffix| format!("{name}-{suffix}"));
        self.renderer.unit(key, field, |renderer, field| {
            if let Some(rival) = self.seat.rival_for_files(&stem).filter(|_| !field.is_empty()) {
                field.refuse(format_args!("a file named after `{stem}` belongs to node/{rival}; use another key"));
            }
            render(renderer, &mut self.judge, &stem, field)
        })
    }
}
