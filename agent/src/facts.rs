//! Facts about the host, under the names of Salt's core grains.
//!
//! None needs the network, and none changes by the second: each change is a snapshot to store.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::IpAddr,
};

use granary_pillar::{Map, NodeName, Value};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, Networks, RefreshKind, System};

/// Salt's `os` for the `ID`s in os-release where it is not the first word of `NAME`.
const OS_NAMES: [(&str, &str); 4] = [("rhel", "RedHat"), ("ol", "OEL"), ("sles", "SUSE"), ("opensuse-leap", "Leap")];

/// Salt's `os_family`, by `ID` or `ID_LIKE`.
const OS_FAMILIES: [(&str, &str); 6] = [
    ("debian", "Debian"),
    ("ubuntu", "Debian"),
    ("rhel", "RedHat"),
    ("fedora", "RedHat"),
    ("suse", "Suse"),
    ("arch", "Arch"),
];

/// kube-proxy gives this interface the address of every Service in the cluster.
const SERVICE_INTERFACE: &str = "kube-ipvs0";

/// The facts of this host. One that the system does not reveal is left out.
pub fn gather(node: &NodeName) -> Value {
    let mut facts = Map::new();
    let mut texts = vec![("id", node.to_string()), ("kernel", "Linux".into()), ("cpuarch", System::cpu_arch())];
    texts.extend(System::kernel_version().map(|release| ("kernelrelease", release)));
    if let Ok(name) = System::host_name() {
        texts.extend(names(&name, &fs::read_to_string("/etc/hosts").unwrap_or_default()));
    }
    facts.extend(texts.into_iter().map(|(key, text)| (key.into(), text.into())));

    let os_release = fs::read_to_string("/etc/os-release").or_else(|_| fs::read_to_string("/usr/lib/os-release"));
    facts.extend(distribution(&os_release.unwrap_or_default(), &System::cpu_arch()));

    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    if let Ok(system) = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())) {
        facts.insert("num_cpus".into(), (system.cpus().len() as i64).into());
        facts.insert("mem_total".into(), ((system.total_memory() >> 20) as i64).into());
    }
    if let Ok(networks) = Networks::new_with_refreshed_list() {
        let interfaces = networks.iter().filter_map(|(name, interface)| {
            Some((name.to_str()?, interface.ip_networks().iter().map(|network| network.addr).collect()))
        });
        facts.extend(addresses(interfaces.collect()));
    }
    facts.sort_keys();
    facts.into()
}

/// A host name without a domain gets the one that the hosts file gives it, if any.
fn names(name: &str, hosts: &str) -> [(&'static str, String); 4] {
    let mut known =
        hosts.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split_whitespace().skip(1));
    let fqdn = known.find(|full| full.split_once('.').is_some_and(|(host, _)| host == name)).unwrap_or(name);
    let (host, domain) = fqdn.split_once('.').unwrap_or((fqdn, ""));
    [("nodename", name), ("host", host), ("domain", domain), ("fqdn", fqdn)].map(|(key, text)| (key, text.to_owned()))
}

/// sysinfo does not give the code name, so os-release is read here.
fn distribution(os_release: &str, cpuarch: &str) -> Map {
    let field = |key: &str| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or_default().trim().trim_matches(['"', '\''])
    };
    let salt_name = |table: &[(&str, &'static str)], id: &str| table.iter().find(|row| row.0 == id).map(|row| row.1);
    let os = salt_name(&OS_NAMES, field("ID")).or(field("NAME").split_whitespace().next()).unwrap_or("Linux");
    let mut lineage = [field("ID")].into_iter().chain(field("ID_LIKE").split_whitespace());
    let family = lineage.find_map(|id| salt_name(&OS_FAMILIES, id)).unwrap_or(os);
    let osarch = match (family, cpuarch) {
        ("Debian", "x86_64") => "amd64",
        ("Debian", "aarch64") => "arm64",
        ("Debian", "ppc64le") => "ppc64el",
        _ => cpuarch,
    };
    let (release, codename) = (field("VERSION_ID"), field("VERSION_CODENAME"));
    let texts =
        [("os", os), ("os_family", family), ("osarch", osarch), ("osrelease", release), ("oscodename", codename)];
    let mut facts: Map = texts.into_iter().map(|(key, text)| (key.into(), text.into())).collect();
    if let Some(Ok(major)) = release.split('.').next().map(str::parse::<i64>) {
        facts.insert("osmajorrelease".into(), major.into());
    }
    facts
}

/// Interfaces with nothing but a link-local IPv6 address are left out: one comes and goes with every pod.
fn addresses(mut interfaces: BTreeMap<&str, BTreeSet<IpAddr>>) -> Map {
    let link_local = |address: &IpAddr| matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
    interfaces.retain(|name, addresses| *name != SERVICE_INTERFACE && !addresses.iter().all(link_local));
    let all: BTreeSet<_> = interfaces.values().flatten().copied().collect();
    let list = |addresses: &BTreeSet<IpAddr>, wanted: fn(&IpAddr) -> bool| -> Value {
        addresses.iter().copied().filter(wanted).map(|address| address.to_string().into()).collect::<Vec<_>>().into()
    };
    let by_interface = |wanted| -> Value {
        interfaces.iter().map(|(&name, addresses)| (name.into(), list(addresses, wanted))).collect::<Map>().into()
    };
    Map::from([
        ("ipv4".into(), list(&all, IpAddr::is_ipv4)),
        ("ipv6".into(), list(&all, IpAddr::is_ipv6)),
        ("ip4_interfaces".into(), by_interface(IpAddr::is_ipv4)),
        ("ip6_interfaces".into(), by_interface(IpAddr::is_ipv6)),
    ])
}

#[cfg(test)]
mod tests {
    use granary_pillar::yaml;
    use serde_json::{json, to_value};

    use super::*;

    #[test]
    fn this_hosts_facts_are_steady_and_keep_their_types_in_yaml() {
        let node = "cmp01.lab".parse().unwrap();
        let facts = gather(&node);
        assert_eq!(yaml::to_string(&facts), yaml::to_string(&gather(&node)));
        let sent = to_value(yaml::parse(&yaml::to_string(&facts)).unwrap()).unwrap();
        assert_eq!(sent["id"], "cmp01.lab");
        assert_eq!(sent["kernelrelease"], fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().trim());
        assert!(sent["osrelease"].is_string());
        assert!(sent["num_cpus"].as_i64() > Some(0) && sent["mem_total"].as_i64() > Some(0));
        assert!(sent["ip4_interfaces"]["lo"].as_array().unwrap().contains(&json!("127.0.0.1")));
    }

    #[test]
    fn distributions_get_salts_names() {
        let debian = "NAME=\"Debian GNU/Linux\"\nVERSION_ID=\"12\"\nVERSION_CODENAME=bookworm\nID=debian\n";
        assert_eq!(
            to_value(Value::from(distribution(debian, "x86_64"))).unwrap(),
            json!({"os": "Debian", "os_family": "Debian", "osarch": "amd64", "osrelease": "12",
                   "oscodename": "bookworm", "osmajorrelease": 12})
        );
        let rocky = distribution("NAME=\"Rocky Linux\"\nID_LIKE=\"rhel centos\"\nID=rocky\nVERSION_ID=9.4", "x86_64");
        let texts = ["os", "os_family", "osarch", "osmajorrelease"].map(|key| rocky[key].as_text().unwrap());
        assert_eq!(texts, ["Rocky", "RedHat", "x86_64", "9"]);
    }

    #[test]
    fn the_domain_comes_from_the_host_name_or_the_hosts_file() {
        let hosts = "# 10.0.0.9 cmp01.old\n10.0.0.2 cmp010.other\n10.0.0.1 cmp01.lab.example cmp01\n";
        let domain = |name| names(name, hosts).into_iter().find(|(key, _)| *key == "domain").unwrap().1;
        assert_eq!(["cmp01", "cmp01.own", "cmp02"].map(domain), ["lab.example", "own", ""]);
    }

    #[test]
    fn pods_and_services_do_not_change_the_addresses() {
        let set = |addresses: &[&str]| addresses.iter().map(|address| address.parse().unwrap()).collect();
        let mut interfaces = BTreeMap::from([("eth0", set(&["10.0.0.10", "10.0.0.9", "fe80::1"]))]);
        let before = addresses(interfaces.clone());
        assert_eq!(to_value(&before["ipv4"]).unwrap(), json!(["10.0.0.9", "10.0.0.10"]));
        interfaces.extend([("veth1", set(&["fe80::2"])), ("kube-ipvs0", set(&["10.254.0.1"]))]);
        assert_eq!(addresses(interfaces), before);
    }
}
