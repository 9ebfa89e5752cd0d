//! The keys of a definition that describe its Service.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::ServiceSpec;

use super::ports;
use crate::model::non_empty;
use crate::reader::{Field, Table};

/// The Service, if there is to be one. Its keys are checked either way.
pub(super) fn service(table: &mut Table<'_>) -> Option<ServiceSpec> {
    let enabled = table.get("enabled");
    let type_ = table.get("type").and_then(|field| field.one_of(&["ClusterIP", "NodePort", "LoadBalancer"]));
    let ports = table.get("ports").filter(|field| !field.is_empty()).map(|field| ports::of_service(field, type_));
    let cluster_ip = table.get("cluster_ip|clusterIP").and_then(|field| cluster_ip(field, type_));
    let external_ips = table.get("external_ip|external_ips|externalIPs").map(|field| field.one_or_more(address));

    if !enabled.map_or(Some(ports.is_some()), Field::boolean)? {
        return None;
    }
    // A headless Service only gives names to pods, which takes no port.
    if ports.is_none() && cluster_ip.as_deref() != Some("None") {
        enabled?.refuse("a Service needs `ports`; add some, or set this to false");
        return None;
    }
    let external_ips = external_ips.and_then(non_empty);
    Some(ServiceSpec { type_: type_.map(str::to_owned), ports, cluster_ip, external_ips, ..Default::default() })
}

pub(crate) fn cluster_ip(field: Field<'_>, type_: Option<&str>) -> Option<String> {
    match field.text()? {
        "" => None,
        "None" => {
            if !matches!(type_, None | Some("ClusterIP")) {
                field.refuse("can only be None if the Service's `type` is ClusterIP");
            }
            Some("None".to_owned())
        }
        _ => address(field),
    }
}

fn address(field: Field<'_>) -> Option<String> {
    let address = field.text()?.parse().ok().map(|address: IpAddr| address.to_canonical()).filter(is_routable);
    if address.is_none() {
        field.refuse("must be an IP address, and not a loopback, link-local, multicast or unspecified one");
    }
    address.map(|address| address.to_string())
}

fn is_routable(address: &IpAddr) -> bool {
    let link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(link_local || address.is_loopback() || address.is_multicast() || address.is_unspecified())
}
