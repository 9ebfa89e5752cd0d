//! Renders the control pillar: what the cluster's operator declares, for no node in particular.

mod master;
mod node_labels;
mod roles;

use granary_pillar::Value;

use crate::build::Origin;
use crate::config_map::{self, Templating};
use crate::fault::Report;
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, DNS_NAME, FILE_NAME, ROLE_NAME, Syntax};
use crate::unit::Renderer;
use crate::{Context, Manifest, Owner, Rendering, Site, Unit, project, read, volume};

/// The parts of a pillar, below `kubernetes`, that [`control()`] reads.
pub const CONTROL_KEYS: &[&str] = &["control", "master:namespace", "master:label", "master:registry:secret"];

/// A map in the pillar, each entry of which is a unit with the key `NAME:ENTRY`.
struct Section {
    name: &'static str,
    keys: &'static Syntax,
    render: fn(&mut Renderer<'_>, &str, Field<'_>) -> Option<Vec<Manifest>>,
}

const NAMESPACES: Section = Section { name: "namespace", keys: &DNS_LABEL, render: master::namespace };
const SECRETS: Section = Section { name: "secret", keys: &DNS_NAME, render: master::pull_secret };
const ROLES: Section = Section { name: "role", keys: &ROLE_NAME, render: roles::role };
const SERVICES: Section = Section {
    name: "service",
    keys: &FILE_NAME,
    render: |renderer, key, field| renderer.definition(field, key, |field| read::definition(field, None, &[])),
};
const JOBS: Section = Section {
    name: "job",
    keys: &FILE_NAME,
    render: |renderer, key, field| renderer.definition(field, key, |field| read::job(field, key)),
};

/// Renders the value of the control pillar's `kubernetes` key, of which only [`CONTROL_KEYS`] count.
///
/// A section that is left out has no units. One that is null may be a file that was cut short, and is a fault.
pub fn control(context: &Context<'_>, site: &dyn Site, kubernetes: &Value) -> Rendering {
    let mut renderer = Renderer::new(Origin { instance: context.instance, owner: Owner::Control, pin: None });
    let (report, mut units, mut enabled) = (Report::default(), Vec::new(), true);
    let mut storage = None;
    open(Some(Field::root("kubernetes", kubernetes, &report)), |kubernetes| {
        open(kubernetes.nullable("master"), |master| {
            units.extend(NAMESPACES.units(&mut renderer, master));
            open(master.nullable("registry"), |registry| units.extend(SECRETS.units(&mut renderer, registry)));
            units.extend(master.nullable("label").into_iter().flat_map(node_labels::units));
        });
        open(kubernetes.nullable("control"), |control| {
            if let Some(field) = control.nullable("enabled").filter(|field| field.boolean() == Some(false)) {
                field.refuse("is false, so nothing in the control pillar is applied or removed");
                enabled = false;
                return;
            }
            let templating = Templating { site, plain_files: config_map::plain_files(control).unwrap_or(false) };
            units.extend(entries(&mut renderer, control, "configmap", &DNS_NAME, |renderer, key, field| {
                config_map::manifests(&renderer.origin, key, key, field, Some(templating))
            }));
            for section in [ROLES, SERVICES, JOBS] {
                units.extend(section.units(&mut renderer, control));
            }
            let disks = control.nullable("storage").map(volume::storage).unwrap_or_default();
            let project = |name: &str, field: Field<'_>| {
                field.check(name, &DNS_LABEL).then(|| project::units(&mut renderer, site, &disks, name, field))
            };
            units.extend(
                control.nullable("project").map(|projects| projects.entries(project)).into_iter().flatten().flatten(),
            );
            storage = control.field.is_sound().then_some(disks);
        });
    });
    Rendering::new(if enabled { units } else { Vec::new() }, storage, report)
}

/// Reads a map whose other keys belong to the parts of the formula that install a cluster.
fn open(field: Option<Field<'_>>, read: impl FnOnce(&mut Table<'_>)) {
    let Some(field) = field else { return };
    field.table(|table| {
        read(table);
        table.refuse_typos_only();
        Some(())
    });
}

impl Section {
    fn units(&self, renderer: &mut Renderer<'_>, parent: &mut Table<'_>) -> Vec<Unit> {
        entries(renderer, parent, self.name, self.keys, self.render)
    }
}

fn entries(
    renderer: &mut Renderer<'_>,
    parent: &mut Table<'_>,
    section: &'static str,
    keys: &Syntax,
    render: impl Fn(&mut Renderer<'_>, &str, Field<'_>) -> Option<Vec<Manifest>>,
) -> Vec<Unit> {
    let Some(entries) = parent.nullable(section) else { return Vec::new() };
    entries.entries(|key, field| {
        field.check(key, keys).then_some(())?;
        renderer.unit(&format!("{section}:{key}"), field, |renderer, field| render(renderer, key, field))
    })
}
