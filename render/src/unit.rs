//! Renders entries one at a time, so that each keeps its own faults and none takes another's name.

use std::collections::HashMap;
use std::sync::Arc;

use granary_pillar::Value;

use crate::build::{self, Origin};
use crate::fault::{Printable, Report};
use crate::model::Definition;
use crate::reader::Field;
use crate::{Directory, Fault, Manifest, Storage};

/// The longest name that file systems take.
const MAX_FILE_NAME: usize = 255;

/// All that a grain or the control pillar renders to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rendering {
    /// One for each definition, valid or not.
    pub units: Vec<Unit>,
    /// For the control pillar, its `storage`, unless that could not be read.
    pub storage: Option<Storage>,
    /// Faults outside any definition. If there are any, a unit's absence says nothing.
    pub faults: Vec<Fault>,
    /// Warnings outside any definition.
    pub warnings: Vec<Fault>,
}

impl Rendering {
    pub(crate) fn new(units: Vec<Unit>, storage: Option<Storage>, report: Report) -> Self {
        Self { units, storage, faults: report.faults.into_vec(), warnings: report.warnings.into_vec() }
    }

    /// Every warning, within a unit or outside.
    pub fn all_warnings(&self) -> impl Iterator<Item = &Fault> {
        self.warnings.iter().chain(self.units.iter().flat_map(|unit| &unit.warnings))
    }

    /// The objects of the valid units.
    pub fn manifests(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        self.units.iter().flat_map(|unit| &unit.outcome).flatten()
    }

    /// Every fault, within a unit or outside.
    pub fn all_faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().chain(self.units.iter().filter_map(|unit| unit.outcome.as_ref().err()).flatten())
    }
}

/// What one definition renders to. It is accepted or refused as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// On a node, `local` or the key under `services`. In the control pillar, `SECTION:KEY`.
    pub key: String,
    /// The definition's `service`, which is the same on all nodes that run it; else its key.
    pub service: String,
    /// Its objects, or every reason why it has none.
    pub outcome: Result<Vec<Arc<Manifest>>, Vec<Fault>>,
    /// Whether the definition is valid and only the policy refuses it.
    pub is_denied: bool,
    /// The app of a project that it belongs to.
    pub app: Option<String>,
    /// What must exist on a node before its objects are made.
    pub directory: Option<Directory>,
    /// What is accepted but looks wrong.
    pub warnings: Vec<Fault>,
}

impl Unit {
    /// `None` for an entry that is valid and asks for nothing. Its warnings then go to `outer`.
    pub(crate) fn new(
        key: &str,
        service: &str,
        manifests: Option<Vec<Manifest>>,
        report: Report,
        outer: Field<'_>,
    ) -> Option<Self> {
        let is_denied = report.faults.is_empty() && !report.denials.is_empty();
        let outcome = match manifests.filter(|_| report.faults.is_empty()) {
            _ if is_denied => Err(report.denials.into_vec()),
            Some(manifests) if manifests.is_empty() => {
                outer.take_warnings(report);
                return None;
            }
            Some(manifests) => Ok(manifests.into_iter().map(Arc::new).collect()),
            None => Err(report.faults.into_vec()),
        };
        let service = Printable(service).to_string();
        Some(Self {
            key: key.to_owned(),
            service,
            outcome,
            is_denied,
            app: None,
            directory: None,
            warnings: report.warnings.into_vec(),
        })
    }
}

/// Renders the units of one owner.
pub(crate) struct Renderer<'a> {
    pub origin: Origin<'a>,
    /// The unit being rendered.
    key: Arc<str>,
    /// The key of the unit that has each name, file or address.
    holders: HashMap<String, Arc<str>>,
}

impl<'a> Renderer<'a> {
    pub fn new(origin: Origin<'a>) -> Self {
        Self { origin, key: Arc::default(), holders: HashMap::new() }
    }

    pub fn unit(
        &mut self,
        key: &str,
        field: Field<'_>,
        render: impl FnOnce(&mut Self, Field<'_>) -> Option<Vec<Manifest>>,
    ) -> Option<Unit> {
        self.key = key.into();
        let service = field.value.get("service").and_then(Value::as_text).filter(|name| !name.is_empty());
        let report = Report::default();
        let (outer, field) = (field, field.reporting_to(&report));
        let manifests = render(self, field);
        for manifest in manifests.iter().flatten() {
            self.claim(field, manifest.id.to_string(), "rename one of them");
            let Some(path) = &manifest.path else { continue };
            if path.split('/').any(|part| part.len() > MAX_FILE_NAME) {
                let path = Printable(path);
                field.refuse(format_args!("`{path}` is too long to be usable as a file name; shorten the key"));
            }
            self.claim(field, format!("the file `{path}`"), "rename one of them");
        }
        Unit::new(key, service.unwrap_or(key), manifests, report, outer)
    }

    /// A definition's objects, in files whose names start with `stem`. An empty map is nothing to run.
    pub fn definition(
        &mut self,
        field: Field<'_>,
        stem: &str,
        read: impl FnOnce(Field<'_>) -> Option<Definition>,
    ) -> Option<Vec<Manifest>> {
        if field.is_empty() && field.value.as_map().is_some() {
            return Some(Vec::new());
        }
        let definition = read(field)?;
        if !self.claim_name(field, &definition.name, &definition.namespace) {
            return None;
        }
        if let Some(service) = definition.service.as_ref().filter(|_| definition.create) {
            if let Some(address) = service.cluster_ip.as_ref().filter(|address| *address != "None") {
                self.claim(field, format!("the address {address}"), "change `cluster_ip` in one of them");
            }
            for port in service.ports.iter().flatten() {
                if let (Some(number), protocol) = (port.node_port, port.protocol.as_deref().unwrap_or("TCP")) {
                    self.claim(field, format!("the node port {number}/{protocol}"), "change one `node_port`");
                }
            }
        }
        field.sealed(build::manifests(&self.origin, stem, definition))
    }

    /// Whether an earlier unit has this object.
    pub fn has(&self, manifest: &Manifest) -> bool {
        self.holders.contains_key(&manifest.id.to_string())
    }

    /// Even workloads of different kinds cannot share a name, since it selects their pods.
    pub fn claim_name(&mut self, field: Field<'_>, name: &str, namespace: &str) -> bool {
        self.claim(
            field,
            format!("the name `{name}` in `{namespace}`"),
            "change `service`, `role` or `job` in one of them",
        )
    }

    /// Takes what only one unit can have, or says who has it.
    fn claim(&mut self, field: Field<'_>, what: String, remedy: &str) -> bool {
        if let Some(holder) = self.holders.get(&what) {
            field.refuse(format_args!("`{}` already has {what}; {remedy}", Printable(holder)));
            return false;
        }
        self.holders.insert(what, self.key.clone());
        true
    }
}
