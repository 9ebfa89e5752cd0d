//! Renders what one node's grain asks for.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use granary_pillar::{NodeName, Value};

use crate::build::{self, Origin};
use crate::fault::{Printable, Report};
use crate::reader::Field;
use crate::syntax::{DNS_NAME, FILE_NAME};
use crate::{Context, Fault, Manifest, Owner, read};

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
    /// The names that its Kubernetes Node may have, the full one first.
    pub fn kubernetes_names(&self) -> Vec<String> {
        let full = self.name.key().replace('_', "-");
        let short = full.split_once('.').filter(|_| self.owns_short_name);
        let short = short.map(|(short, _)| short.to_owned());
        [full].into_iter().chain(short).collect()
    }
}

/// All that a grain renders to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rendering {
    /// One for each definition, valid or not.
    pub units: Vec<Unit>,
    /// Faults outside any definition. If there are any, a unit's absence says nothing.
    pub faults: Vec<Fault>,
}

/// What one definition renders to. It is accepted or refused as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// `local`, or the definition's key under `services`.
    pub key: String,
    /// The definition's `service`, which is the same on all nodes that run it; else its key.
    pub service: String,
    /// Its objects, or every reason why it has none.
    pub outcome: Result<Vec<Arc<Manifest>>, Vec<Fault>>,
    /// What is accepted but looks wrong.
    pub warnings: Vec<Fault>,
}

/// Renders the value of a grain's `kubernetes` key. An empty map is nothing to run.
pub fn node(context: &Context<'_>, node: &Node, kubernetes: &Value) -> Rendering {
    let mut pin = node.kubernetes_names();
    pin.retain(|name| (DNS_NAME.accepts)(name));
    let owner = Owner::Node(node.name.key().into());
    let mut renderer = Renderer {
        node: &node.name,
        origin: Origin { instance: context.instance, owner, pin: Some(&pin) },
        names: HashMap::new(),
    };

    let report = Report::default();
    let units = Field::root("kubernetes", kubernetes, &report).table(|table| {
        // A key without a value may be a file that was cut short, so null is a fault here.
        let local = table.nullable("service");
        let mut units = Vec::from_iter(local.and_then(|field| renderer.unit(LOCAL, field)));
        if let Some(services) = table.nullable("services") {
            units.extend(services.entries(|key, field| {
                if key == LOCAL {
                    field.refuse("this key stands for `kubernetes:service`; move or rename it");
                    return None;
                }
                field.check(key, &FILE_NAME).then(|| renderer.unit(key, field))?
            }));
        }
        // Agents publish these beside the definitions.
        table.get("configmap");
        table.get("local_volumes");
        Some(units)
    });
    Rendering { units: units.unwrap_or_default(), faults: report.faults.into_vec() }
}

struct Renderer<'a> {
    node: &'a NodeName,
    origin: Origin<'a>,
    /// The key of the definition that has each namespace and name.
    names: HashMap<(String, String), String>,
}

impl Renderer<'_> {
    fn unit(&mut self, key: &str, field: Field<'_>) -> Option<Unit> {
        if field.value.as_map().is_some_and(|map| map.is_empty()) {
            return None;
        }
        let report = Report::default();
        let manifests = self.manifests(key, field.reporting_to(&report));
        let service = field.value.get("service").and_then(Value::as_text);
        Some(Unit {
            key: key.to_owned(),
            service: Printable(service.filter(|name| !name.is_empty()).unwrap_or(key)).to_string(),
            outcome: manifests.filter(|_| report.faults.is_empty()).ok_or_else(|| report.faults.into_vec()),
            warnings: report.warnings.into_vec(),
        })
    }

    fn manifests(&mut self, key: &str, field: Field<'_>) -> Option<Vec<Arc<Manifest>>> {
        let node = self.node.as_str();
        if self.origin.pin.is_some_and(<[String]>::is_empty) {
            field.refuse(format_args!("no Kubernetes Node can be named `{node}`; rename the node"));
        }
        let definition = read::definition(field, Some(self.node.short()))?;
        match self.names.entry((definition.namespace.clone(), definition.name.clone())) {
            Entry::Occupied(taken) => field.refuse(format_args!(
                "`{}` already has the name `{}`; change `service` or `role` in one of them",
                taken.get(),
                definition.name
            )),
            Entry::Vacant(free) => drop(free.insert(key.to_owned())),
        }

        let stem = if key == LOCAL { node.to_owned() } else { format!("{node}-{key}") };
        let manifests = build::manifests(&self.origin, &stem, definition)
            .inspect_err(|error| field.refuse(format_args!("cannot be written as JSON: {error}")))
            .ok()?;
        let mut files = manifests.iter().filter_map(|m| m.path.as_ref()?.rsplit('/').next());
        if let Some(file) = files.find(|file| !(FILE_NAME.accepts)(file)) {
            let (file, rule) = (Printable(file), FILE_NAME.description);
            field.refuse(format_args!("`{file}` must be {rule}; change the key or the node's name"));
        }
        Some(manifests)
    }
}
