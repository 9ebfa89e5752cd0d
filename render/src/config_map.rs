//! ConfigMaps, from inline data and from formulas' templates.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::build::{Origin, seal};
use crate::fault::Printable;
use crate::model::{Pairs, non_empty};
use crate::reader::{Field, Table};
use crate::syntax::{DATA_KEY, DNS_NAME};
use crate::{Formulas, Kind, Manifest, Site, read};

/// The API server's limit for the values together.
const MAX_BYTES: usize = 1 << 20;

/// What the control pillar's ConfigMaps can draw on, and a node's cannot.
#[derive(Clone, Copy)]
pub(crate) struct Templating<'a> {
    pub site: &'a dyn Site,
    pub plain_files: bool,
}

/// Whether a `config_type` asks for plain files.
pub(crate) fn plain_files(table: &mut Table<'_>) -> Option<bool> {
    Some(table.get("config_type")?.one_of(&["default", "kubernetes"])? == "default")
}

/// The ConfigMap `KEY-VERSION` in a file named after `stem`, and perhaps each of its values in a file too.
pub(crate) fn manifests(
    origin: &Origin<'_>,
    key: &str,
    stem: &str,
    field: Field<'_>,
    templating: Option<Templating<'_>>,
) -> Option<Vec<Manifest>> {
    field.table(|table| {
        if !table.unless_off("enabled") {
            table.skip_rest();
            return Some(Vec::new());
        }
        let name = format!("{key}-{}", table.get("version").and_then(Field::text).unwrap_or("1"));
        if !(DNS_NAME.accepts)(&name) {
            field.refuse(format_args!("with its version, the name must be {}", DNS_NAME.description));
        }
        let (namespace, apply) = (read::namespace(table), table.unless_off("create"));
        let plain_files = templating.is_some_and(|templating| plain_files(table).unwrap_or(templating.plain_files));
        let data = data(key, table, templating)?;

        let mut manifests = Vec::new();
        let metadata = ObjectMeta { name: Some(name), namespace: Some(namespace), ..Default::default() };
        let object = ConfigMap { metadata, data: non_empty(data.clone()), ..Default::default() };
        let sealed = field.sealed(seal::manifest(origin, Kind::ConfigMap, object))?;
        for (file, text) in data.iter().filter(|_| plain_files) {
            manifests.push(field.sealed(seal::plain_file(&sealed.id, format!("configmap/{stem}/{file}"), text))?);
        }
        manifests.insert(0, Manifest { path: Some(format!("configmap/{stem}.yml")), apply, ..sealed });
        Some(manifests)
    })
}

fn data(key: &str, table: &mut Table<'_>, templating: Option<Templating<'_>>) -> Option<Pairs> {
    let (inline, pillar) = (table.get("data"), table.get("pillar"));
    let entry = |name: &str, value: Field<'_>| Some((name.to_owned(), value.text()?.to_owned()));
    let mut files = inline.map(|field| field.entries(entry)).unwrap_or_default();
    match (pillar, templating) {
        (Some(pillar), Some(Templating { site, .. })) => files.extend(templated(key, pillar, table, site)?),
        (Some(pillar), None) => pillar.refuse("only the control pillar has templates; give the files as `data`"),
        (None, _) if inline.is_none() => table.field.refuse("has no content; give it `data`"),
        (None, _) => {}
    }
    table.without_effect("grains|mine_nodes", "without `pillar`");
    table.conceal_stray_text();

    let mut data = Pairs::new();
    for (name, text) in files {
        if !(DATA_KEY.accepts)(&name) {
            table.field.refuse(format_args!("the file name `{}` must be {}", Printable(&name), DATA_KEY.description));
        } else if data.insert(name.clone(), text).is_some() {
            table.field.refuse(format_args!("has two files named `{name}`; put them in two ConfigMaps"));
        }
    }
    if data.values().map(String::len).sum::<usize>() > MAX_BYTES {
        table.field.refuse("is larger than 1 MiB; split it");
    }
    Some(data)
}

fn templated(key: &str, pillar: Field<'_>, table: &mut Table<'_>, site: &dyn Site) -> Option<Vec<(String, String)>> {
    let (grains, mine_nodes) = (table.get("grains"), table.get("mine_nodes").map(read::node_names));
    for map in grains.iter().chain([&pillar]) {
        map.entries(|_, _| Some(()));
    }
    let formulas =
        Formulas { pillar: pillar.value, grains: grains.map(|field| field.value), mine_nodes: mine_nodes.flatten() };
    let rendered = pillar.is_sound().then(|| site.config_files(key, &formulas))?;
    let rendered = rendered.inspect_err(|fault| pillar.refuse(fault)).ok()?;
    rendered.warnings.iter().for_each(|warning| table.field.warn(warning));
    Some(rendered.files)
}
