//! One entry of `pods`: a workload, and what leads to it.

use k8s_openapi::api::core::v1::{PodSecurityContext, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::container::Containers;
use super::service::Service;
use super::{App, Project, refuse_other_jobs};
use crate::build::{self, APP_LABEL};
use crate::model::{Pairs, Workload, non_empty};
use crate::read::{self, labels};
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, DNS_NAME, dashed};
use crate::unit::Renderer;
use crate::{Manifest, Unit, WORKLOAD_LABEL, volume};

const KINDS: &[&str] = &["DeploymentConfig", "Deployment", "StatefulSet", "DaemonSet"];
/// The `app` label of pods outside any app.
const NO_APP: &str = "kaas";

pub(super) fn units(renderer: &mut Renderer<'_>, project: &Project<'_>, app: &App, pods: Field<'_>) -> Vec<Unit> {
    pods.entries(|key, field| {
        let place = format!(
            "project:{}:pod:{}{key}",
            project.name,
            app.name.as_ref().map(|app| format!("{app}:")).unwrap_or_default()
        );
        let unit = renderer.unit(&place, field, |renderer, field| {
            field.table(|table| {
                if !table.unless_off("enabled") {
                    table.skip_rest();
                    return Some(Vec::new());
                }
                let name = dashed(table.get("name").and_then(Field::text).unwrap_or(key));
                field.check(&name, &DNS_LABEL);
                let pod = Pod { project, app, name, kind: kind(table) };
                let Some(variant) = table.get("variant") else { return pod.manifests(renderer, table) };
                let chosen = table.chosen(variant.text()?);
                // The other keys are the other variants.
                table.skip_rest();
                if chosen.is_none() {
                    variant.refuse("names no key beside it; add that variant, or choose another");
                }
                chosen?.table(|table| Pod { kind: kind(table).or(pod.kind), ..pod }.manifests(renderer, table))
            })
        })?;
        Some(Unit { app: app.name.clone(), ..unit })
    })
}

fn kind(table: &mut Table<'_>) -> Option<&'static str> {
    table.get("kind")?.one_of(KINDS)
}

struct Pod<'a> {
    project: &'a Project<'a>,
    app: &'a App,
    name: String,
    kind: Option<&'static str>,
}

impl Pod<'_> {
    fn manifests(self, renderer: &mut Renderer<'_>, table: &mut Table<'_>) -> Option<Vec<Manifest>> {
        let (field, is_stateful) = (*table.field, self.kind == Some("StatefulSet"));
        refuse_other_jobs(table);
        let (replicas, node_selector) =
            table.get("sched").and_then(|field| schedule(field, self.kind)).unwrap_or_default();
        let (host_network, dns_policy) = table.get("network").and_then(network).unwrap_or_default();
        let service = table.get("service").and_then(|field| Service::read(field, is_stateful));
        let is_headless = service.as_ref().is_some_and(|service| service.is_headless);
        let claims = is_stateful
            .then(|| table.get("pvc").map(|field| volume::claims(field, &self.project.volumes)).unwrap_or_default());
        table.forbid("pvc", "only a StatefulSet makes claims; set `kind`");

        let ports = service.as_ref().map_or(&[][..], |service| &service.ports);
        let mut containers = Containers::new(self.project, &self.name, ports, host_network, claims);
        let pod = PodSpec {
            containers: table.require("images").map(|field| containers.read(field)).unwrap_or_default(),
            volumes: non_empty(containers.volumes),
            service_account_name: table.string("sa", &DNS_NAME),
            security_context: self.identity(table),
            host_network: host_network.then_some(true),
            dns_policy: dns_policy
                .or((is_headless && host_network).then_some("ClusterFirstWithHostNet"))
                .map(str::to_owned),
            node_selector: non_empty(node_selector),
            ..Default::default()
        };
        let replicas = replicas.unwrap_or(1);
        let workload = match containers.claims {
            Some(claims) => Workload::StatefulSet {
                replicas,
                service_name: is_headless.then(|| format!("{}-ss", self.name)),
                claims,
            },
            None if self.kind == Some("DaemonSet") => Workload::DaemonSet,
            None => Workload::Deployment { replicas },
        };
        read::check_name(field, &self.name, &workload, service.is_some());
        let (metadata, pod_metadata) = self.metadata(table);
        renderer.claim_name(field, &self.name, self.project.name).then_some(())?;

        let selector = Pairs::from([("name".to_owned(), self.name.clone())]);
        let mut manifests = match service {
            Some(service) => field.sealed(service.manifests(&renderer.origin, &metadata, &selector))?,
            None => Vec::new(),
        };
        let template = build::pod::template(pod, pod_metadata, None);
        manifests.push(field.sealed(build::workload::manifest(
            &renderer.origin,
            workload,
            metadata,
            selector,
            template,
        ))?);
        let (apply, is_never_recreated) = (self.app.instantiate, !self.app.may_recreate);
        Some(
            manifests
                .into_iter()
                .map(|manifest| self.project.file(Manifest { apply, is_never_recreated, ..manifest }))
                .collect(),
        )
    }

    fn identity(&self, table: &mut Table<'_>) -> Option<PodSecurityContext> {
        let run_as_user = table.get("run_as").and_then(|field| self.project.uids.resolve(field)).map(i64::from);
        let supplemental_groups =
            non_empty(table.list("groups", |field| self.project.gids.resolve(field).map(i64::from)));
        Some(PodSecurityContext { run_as_user, supplemental_groups, ..Default::default() })
            .filter(|context| *context != Default::default())
    }

    /// For the objects, and for the pods.
    fn metadata(&self, table: &mut Table<'_>) -> (ObjectMeta, ObjectMeta) {
        let [mut general, mut of_pods] =
            ["general_labels", "labels"].map(|key| table.get(key).map(labels::free).unwrap_or_default());
        general.extend(self.app.labels.clone());
        general.extend(self.app.name.clone().map(|app| (APP_LABEL.to_owned(), app)));
        of_pods.extend(general.clone());
        let own = [
            ("name", self.name.as_str()),
            (WORKLOAD_LABEL, &self.name),
            (APP_LABEL, self.app.name.as_deref().unwrap_or(NO_APP)),
        ];
        of_pods.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let annotations = table.get("annotations").map(labels::annotations).and_then(non_empty);
        let (name, namespace) = (Some(self.name.clone()), Some(self.project.name.to_owned()));
        (
            ObjectMeta { name, namespace, labels: non_empty(general), ..Default::default() },
            ObjectMeta { labels: Some(of_pods), annotations, ..Default::default() },
        )
    }
}

/// The replicas and the node selector.
fn schedule(field: Field<'_>, kind: Option<&str>) -> Option<(Option<i32>, Pairs)> {
    field.table(|table| {
        if kind == Some("DaemonSet") {
            table.without_effect("replicas", "on a DaemonSet");
        }
        let replicas = table.integer("replicas", 0..=i32::MAX);
        let selector = table.get("selector").or_else(|| table.get("restrict"));
        table.without_effect("restrict", "beside `selector`");
        Some((replicas, selector.map(labels::selector).unwrap_or_default()))
    })
}

fn network(field: Field<'_>) -> Option<(bool, Option<&'static str>)> {
    field.table(|table| {
        let policy = table
            .get("dns_policy")
            .and_then(|field| field.one_of(&["ClusterFirst", "ClusterFirstWithHostNet", "Default"]));
        Some((table.flag("host"), policy))
    })
}
