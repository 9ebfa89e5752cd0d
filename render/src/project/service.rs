//! A project pod's `service`: a Service, perhaps a headless one beside it, and perhaps an Ingress.

use k8s_openapi::api::core::v1::{self as core, ServicePort, ServiceSpec};
use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, Ingress, IngressBackend, IngressRule, IngressServiceBackend, IngressSpec,
    ServiceBackendPort,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::refuse_other_jobs;
use crate::build::{Origin, seal};
use crate::model::{Pairs, non_empty};
use crate::read::{labels, service::cluster_ip};
use crate::reader::{Field, Unique};
use crate::syntax::DNS_NAME;
use crate::{Kind, Manifest};

/// `3306`, or `"80/8080"`.
#[derive(Clone, Copy)]
pub(super) struct Port {
    pub outer: i32,
    pub inner: i32,
}

pub(super) fn ports(field: Field<'_>) -> Vec<Port> {
    let mut taken = Unique::new();
    field.list(|item| {
        let text = item.text()?;
        let (outer, inner) = text.split_once('/').unwrap_or((text, text));
        let number = |text: &str| text.trim().parse::<u16>().ok().filter(|port| *port > 0).map(i32::from);
        let Some((outer, inner)) = number(outer).zip(number(inner)) else {
            item.refuse("must be a port such as 3306, or the Service's and the container's, such as \"80/8080\"");
            return None;
        };
        taken.claim(&item, "port", outer);
        Some(Port { outer, inner })
    })
}

pub(super) struct Service {
    pub ports: Vec<Port>,
    pub is_headless: bool,
    ip: Option<String>,
    host: Option<String>,
    annotations: Option<Pairs>,
}

impl Service {
    pub fn read(field: Field<'_>, is_stateful: bool) -> Option<Self> {
        field.table(|table| {
            refuse_other_jobs(table);
            let is_headless = is_stateful && table.flag("headless|headles");
            table.without_effect("headless|headles", "unless `kind` is StatefulSet");
            let ip = table.get("ip").and_then(|field| cluster_ip(field, None));
            let host = table.string("host", &DNS_NAME);
            let annotations = table.get("annotations").map(labels::annotations).and_then(non_empty);
            let list = table.require("ports")?;
            if list.is_empty() {
                list.refuse("needs at least one port");
            }
            Some(Self { ports: ports(list), is_headless, ip, host, annotations })
        })
    }

    pub fn manifests(
        self,
        origin: &Origin<'_>,
        metadata: &ObjectMeta,
        selector: &Pairs,
    ) -> serde_json::Result<Vec<Manifest>> {
        let name = metadata.name.clone().unwrap_or_default();
        let ports = self.ports.iter().map(|port| ServicePort {
            name: Some(port.outer.to_string()),
            port: port.outer,
            target_port: Some(IntOrString::Int(port.inner)),
            ..Default::default()
        });
        let spec = ServiceSpec {
            selector: Some(selector.clone()),
            ports: Some(ports.collect()),
            cluster_ip: self.ip,
            ..Default::default()
        };
        let service = |name: String, spec| {
            let metadata = ObjectMeta { name: Some(name), annotations: self.annotations.clone(), ..metadata.clone() };
            seal::manifest(origin, Kind::Service, core::Service { metadata, spec: Some(spec), status: None })
        };
        let mut manifests = vec![service(name.clone(), spec.clone())?];
        if self.is_headless {
            // The members of a cluster must find each other before any of them is ready.
            let spec =
                ServiceSpec { cluster_ip: Some("None".to_owned()), publish_not_ready_addresses: Some(true), ..spec };
            manifests.push(service(format!("{name}-ss"), spec)?);
        }
        if let (Some(host), Some(port)) = (self.host, self.ports.first()) {
            let spec = IngressSpec { rules: Some(vec![rule(host, name, port.outer)]), ..Default::default() };
            manifests.push(seal::manifest(
                origin,
                Kind::Ingress,
                Ingress { metadata: metadata.clone(), spec: Some(spec), status: None },
            )?);
        }
        Ok(manifests)
    }
}

fn rule(host: String, name: String, port: i32) -> IngressRule {
    let service = IngressServiceBackend { name, port: Some(ServiceBackendPort { number: Some(port), name: None }) };
    let backend = IngressBackend { service: Some(service), resource: None };
    let paths = vec![HTTPIngressPath { backend, path: Some("/".to_owned()), path_type: "Prefix".to_owned() }];
    IngressRule { host: Some(host), http: Some(HTTPIngressRuleValue { paths }) }
}
