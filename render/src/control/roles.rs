//! Roles and their bindings. An entry without `rules` binds a role that exists already.

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::build::{Origin, seal};
use crate::model::non_empty;
use crate::reader::{Field, Table};
use crate::syntax::{ANY_TEXT, DNS_LABEL, DNS_NAME, ROLE_NAME, SOME_TEXT};
use crate::unit::Renderer;
use crate::{Kind, Manifest};

const API_GROUP: &str = "rbac.authorization.k8s.io";

/// What roles and bindings have in common.
struct Scope {
    name: String,
    /// `None` is the whole cluster.
    namespace: Option<String>,
}

impl Scope {
    /// As in the formula, a `namespace` outweighs the `kind`. `inherited` applies to a binding with none.
    fn read(table: &mut Table<'_>, key: &str, [local, global]: [Kind; 2], inherited: Option<&str>) -> Self {
        let name = table.string("name", &ROLE_NAME).unwrap_or_else(|| key.to_owned());
        let given = table.get("namespace").filter(|field| field.value.as_text() != Some(""));
        let mut namespace = given.and_then(|field| field.string(&DNS_LABEL)).or_else(|| inherited.map(str::to_owned));
        if let Some(field) = table.get("kind") {
            let kind = field.one_of(&[local.as_str(), global.as_str()]);
            if kind == Some(local.as_str()) {
                namespace.get_or_insert_with(|| "default".to_owned());
            } else if kind.is_some() && given.is_some() {
                field.warn(format_args!("has no effect beside `namespace`, which makes this a {local}"));
            } else if kind.is_some() && inherited.is_some() {
                field.refuse("cannot bind a Role; use RoleBinding, or make the role a ClusterRole");
            }
        }
        Self { name, namespace }
    }

    fn metadata(&self) -> ObjectMeta {
        ObjectMeta { name: Some(self.name.clone()), namespace: self.namespace.clone(), ..Default::default() }
    }
}

pub(super) fn role(renderer: &mut Renderer<'_>, key: &str, field: Field<'_>) -> Option<Vec<Manifest>> {
    let origin = &renderer.origin;
    field.table(|table| {
        let enabled = table.unless_off("enabled");
        let role = Scope::read(table, key, [Kind::Role, Kind::ClusterRole], None);
        let rules = non_empty(table.list("rules", |field| rule(field, &role)));
        let bindings = table.get("binding").map(|field| field.entries(|key, field| binding(origin, &role, key, field)));

        let mut manifests = Vec::new();
        if rules.is_some() {
            let metadata = role.metadata();
            let sealed = match role.namespace {
                Some(_) => seal::manifest(origin, Kind::Role, Role { metadata, rules }),
                None => {
                    seal::manifest(origin, Kind::ClusterRole, ClusterRole { metadata, rules, aggregation_rule: None })
                }
            };
            let path = Some(format!("roles/{0}/{0}-role.yml", role.name));
            manifests.push(Manifest { path, ..field.sealed(sealed)? });
        }
        manifests.extend(bindings.into_iter().flatten());
        Some(if enabled { manifests } else { Vec::new() })
    })
}

fn rule(field: Field<'_>, role: &Scope) -> Option<PolicyRule> {
    field.table(|table| {
        let mut words = |spellings| non_empty(table.get(spellings)?.one_or_more(|word| word.string(&ANY_TEXT)));
        let rule = PolicyRule {
            api_groups: words("apiGroups|api_groups"),
            resources: words("resources"),
            resource_names: words("resourceNames|resource_names"),
            non_resource_urls: words("nonResourceURLs|non_resource_urls"),
            verbs: words("verbs").unwrap_or_default(),
        };
        if rule.verbs.is_empty() {
            field.refuse("needs `verbs`");
        }
        if rule.non_resource_urls.is_none() {
            if rule.api_groups.is_none() || rule.resources.is_none() {
                field.refuse("needs `apiGroups` and `resources`; the core group is \"\"");
            }
        } else if role.namespace.is_some() {
            field.refuse("only a ClusterRole can have `nonResourceURLs`");
        } else if rule.api_groups.is_some() || rule.resources.is_some() || rule.resource_names.is_some() {
            field.refuse("cannot have both resources and `nonResourceURLs`; make two rules of it");
        }
        Some(rule)
    })
}

fn binding(origin: &Origin<'_>, role: &Scope, key: &str, field: Field<'_>) -> Option<Manifest> {
    field.check(key, &ROLE_NAME);
    field.table(|table| {
        let enabled = table.unless_off("enabled");
        let binding = Scope::read(table, key, [Kind::RoleBinding, Kind::ClusterRoleBinding], role.namespace.as_deref());
        if role.namespace.is_some() && role.namespace != binding.namespace {
            field.warn("is in another namespace than its Role, so it binds the Role of that name there");
        }
        let subjects = table.require("subject|subjects")?.entries(|key, field| subject(key, field, &binding));
        let (metadata, subjects) = (binding.metadata(), non_empty(subjects));
        let kind = if role.namespace.is_some() { Kind::Role } else { Kind::ClusterRole };
        let role_ref = RoleRef { api_group: API_GROUP.to_owned(), kind: kind.to_string(), name: role.name.clone() };
        let sealed = match binding.namespace {
            Some(_) => seal::manifest(origin, Kind::RoleBinding, RoleBinding { metadata, role_ref, subjects }),
            None => {
                seal::manifest(origin, Kind::ClusterRoleBinding, ClusterRoleBinding { metadata, role_ref, subjects })
            }
        };
        let path = Some(format!("roles/{}/{}-rolebinding.yml", role.name, binding.name));
        enabled.then_some(Manifest { path, ..field.sealed(sealed)? })
    })
}

fn subject(key: &str, field: Field<'_>, binding: &Scope) -> Option<Subject> {
    field.table(|table| {
        let kind = table.require("kind").and_then(|field| field.one_of(&["User", "Group", "ServiceAccount"]));
        let is_account = kind == Some("ServiceAccount");
        let syntax = if is_account { &DNS_NAME } else { &SOME_TEXT };
        let name = match table.get("name") {
            Some(field) => field.string(syntax),
            None => field.check(key, syntax).then(|| key.to_owned()),
        };
        let mut namespace = None;
        if is_account {
            let given = if binding.namespace.is_some() { table.get("namespace") } else { table.require("namespace") };
            namespace = given.and_then(|field| field.string(&DNS_LABEL)).or_else(|| binding.namespace.clone());
        }
        table.without_effect("namespace", "on a User or a Group");
        table.without_effect("apiGroup", "here; it follows from `kind`");
        let api_group = (!is_account).then(|| API_GROUP.to_owned());
        Some(Subject { api_group, kind: kind?.to_owned(), name: name?, namespace })
    })
}
