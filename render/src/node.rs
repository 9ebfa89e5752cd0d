//! Renders what one node's grain asks for.

use granary_pillar::{NodeName, Value};

use crate::build::Origin;
use crate::fault::Report;
use crate::policy::Judge;
use crate::reader::Field;
use crate::roster::Seat;
use crate::syntax::{DNS_NAME, FILE_NAME};
use crate::unit::Renderer;
use crate::{Context, Owner, Policy, Rendering, Roster, read};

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

/// Renders the value of a grain's `kubernetes` key. An empty map is nothing to run.
pub fn node(context: &Context<'_>, policy: &Policy, roster: &Roster, node: &Node, kubernetes: &Value) -> Rendering {
    let seat = Seat::new(roster, node);
    let mut judge = Judge::new(policy, &seat);
    let mut pin = node.kubernetes_names();
    let rival = pin.iter().find_map(|host| seat.rival_for_host(host));
    pin.retain(|host| (DNS_NAME.accepts)(host) && seat.rival_for_host(host).is_none());
    let owner = Owner::Node(node.name.key().into());
    let mut renderer = Renderer::new(Origin { instance: context.instance, owner, pin: Some(&pin) });
    let name = node.name.as_str();
    let mut unit = |key: &str, field: Field<'_>| {
        let stem = if key == LOCAL { name.to_owned() } else { format!("{name}-{key}") };
        renderer.unit(key, field, |renderer, field| {
            renderer.definition(field, &stem, |field| {
                if let Some(rival) = rival.filter(|_| pin.is_empty()) {
                    field
                        .refuse(format_args!("the Kubernetes Node `{name}` belongs to node/{rival}; rename this node"));
                } else if pin.is_empty() || !(FILE_NAME.accepts)(name) {
                    field.refuse(format_args!("no Kubernetes Node can be named `{name}`; rename the node"));
                }
                if let Some(rival) = seat.rival_for_files(&stem) {
                    field.refuse(format_args!("a file named after `{stem}` belongs to node/{rival}; use another key"));
                }
                let definition = read::definition(field, Some(node.name.short()))?;
                if field.is_sound() {
                    judge.hear(field, &definition);
                }
                Some(definition)
            })
        })
    };

    let report = Report::default();
    let units = Field::root("kubernetes", kubernetes, &report).table(|table| {
        // A key without a value may be a file that was cut short, so null is a fault here.
        let local = table.nullable("service");
        let mut units = Vec::from_iter(local.and_then(|field| unit(LOCAL, field)));
        if let Some(services) = table.nullable("services") {
            units.extend(services.entries(|key, field| {
                if key == LOCAL {
                    field.refuse("this key stands for `kubernetes:service`; move or rename it");
                    return None;
                }
                field.check(key, &FILE_NAME).then(|| unit(key, field))?
            }));
        }
        // Agents publish these beside the definitions.
        table.get("configmap");
        table.get("local_volumes");
        Some(units)
    });
    Rendering { units: units.unwrap_or_default(), faults: report.faults.into_vec() }
}
