//! The ports of a Service and of containers.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use k8s_openapi::api::core::v1::{ContainerPort, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::reader::{Field, Table, Unique};
use crate::syntax::{DNS_LABEL, PORT_NAME};

/// The API server's default `--service-node-port-range`.
const USUAL_NODE_PORTS: RangeInclusive<i32> = 30000..=32767;

/// What the API server tells ports apart by: number and protocol.
type Socket = (i32, &'static str);

pub(super) fn of_service(field: Field<'_>, type_: Option<&str>) -> Vec<ServicePort> {
    let several = field.value.as_list().is_some_and(|ports| ports.len() > 1);
    let (mut names, mut sockets, mut node_sockets) = (Unique::new(), Unique::new(), Unique::new());
    field.list(|item| {
        item.table(|table| {
            let port = table.require("port").and_then(number);
            let protocol = protocol(table);
            let name = if several { table.require("name") } else { table.get("name") };
            let name = name.and_then(|field| field.matching(&DNS_LABEL)).map(str::to_owned);
            let target_port = table.get("target_port|targetPort").and_then(number_or_name);
            let node_port = table.get("node_port|nodePort").and_then(|field| {
                if matches!(type_, None | Some("ClusterIP")) {
                    field.refuse("needs the Service's `type` to be NodePort or LoadBalancer");
                }
                let port = number(field)?;
                if !USUAL_NODE_PORTS.contains(&port) {
                    field.warn("is outside 30000 to 32767, which only a cluster with another range accepts");
                }
                Some(port)
            });
            table.without_effect("host_port|hostPort", "on a Service's port");

            if let Some(name) = &name {
                names.claim(&item, "name", name.clone());
            }
            if let Some(node_port) = node_port {
                node_sockets.claim(&item, "node port", socket(node_port, protocol));
            }
            sockets.claim(&item, "port", socket(port?, protocol));
            Some(ServicePort {
                port: port?,
                name,
                protocol: protocol.map(str::to_owned),
                target_port,
                node_port,
                app_protocol: None,
            })
        })
    })
}

/// Reads the ports of one pod's containers, which share the host's.
pub(super) struct PodPorts {
    host_network: bool,
    on_host: Unique<Socket>,
    of_earlier_containers: HashSet<Socket>,
}

impl PodPorts {
    pub fn new(host_network: bool) -> Self {
        Self { host_network, on_host: Unique::new(), of_earlier_containers: HashSet::new() }
    }

    pub fn of_container(&mut self, field: Field<'_>) -> Vec<ContainerPort> {
        let (mut names, mut sockets, mut own) = (Unique::new(), Unique::new(), Vec::new());
        let ports = field.list(|item| {
            item.table(|table| {
                let port = table.require("port").and_then(number);
                let protocol = protocol(table);
                let name = table.get("name").and_then(|field| field.matching(&PORT_NAME));
                let host_port = table.get("host_port|hostPort").and_then(number);
                table.without_effect("target_port|targetPort|node_port|nodePort", "on a container's port");

                if let Some(name) = name {
                    names.claim(&item, "name", name.to_owned());
                }
                let port = port?;
                sockets.claim(&item, "port", socket(port, protocol));
                own.push(socket(port, protocol));
                if self.of_earlier_containers.contains(&socket(port, protocol)) {
                    item.warn("another container has this port too, and only one of them can listen on it");
                }
                if let Some(host_port) = host_port {
                    self.on_host.claim(&item, "host port", socket(host_port, protocol));
                    if self.host_network && host_port != port {
                        item.refuse("on the host network, `host_port` must equal `port`");
                    }
                }
                Some(ContainerPort {
                    container_port: port,
                    name: name.map(str::to_owned),
                    protocol: protocol.map(str::to_owned),
                    host_port,
                    host_ip: None,
                })
            })
        });
        self.of_earlier_containers.extend(own);
        ports
    }
}

fn number(field: Field<'_>) -> Option<i32> {
    field.integer(1..=65535)
}

pub(crate) fn number_or_name(field: Field<'_>) -> Option<IntOrString> {
    if field.text()?.bytes().any(|byte| byte.is_ascii_alphabetic()) {
        field.matching(&PORT_NAME).map(|name| IntOrString::String(name.to_owned()))
    } else {
        number(field).map(IntOrString::Int)
    }
}

fn protocol(table: &mut Table<'_>) -> Option<&'static str> {
    table.get("protocol")?.one_of(&["TCP", "UDP", "SCTP"])
}

fn socket(port: i32, protocol: Option<&'static str>) -> Socket {
    (port, protocol.unwrap_or("TCP"))
}
