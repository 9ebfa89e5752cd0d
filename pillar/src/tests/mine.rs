use serde_json::json;

use super::tree;
use crate::mine::Function;

const GRAINS: &str = "
os: Debian
disks: [{name: sda}, {name: sdb, size: 2}]
labels: {'a:b': c}
ipv4: [127.0.0.1, 10.0.0.10, 10.0.0.9, 192.168.0.1]
ipv6: ['::1', 'fd00::1']
ip4_interfaces: {lo: [127.0.0.1], eth0: [10.0.0.10, 10.0.0.9], br0: [192.168.0.1]}
";

fn call(line: &str) -> Result<serde_json::Value, String> {
    let words = Vec::from_iter(line.split(' '));
    let function = Function::parse(words[0], &words[1..]).map_err(|error| error.to_string())?;
    Ok(serde_json::to_value(function.call(&tree(GRAINS), false)).unwrap())
}

#[test]
fn functions_return_what_salts_do() {
    for (line, expected) in [
        ("grains.get os", json!("Debian")),
        ("grains.get rack", json!("")),
        ("grains.get rack 7", json!(7)),
        ("grains.get default=none key=os:x", json!("none")),
        ("grains.get disks:size", json!(2)),
        ("grains.get disks:-1:name", json!("sdb")),
        ("grains.get disks:-3", json!("")),
        ("grains.get labels|a:b delimiter=|", json!("c")),
        ("grains.item os disks:0:name rack", json!({"os": "Debian", "disks:0:name": "sda", "rack": ""})),
        ("grains.ls", json!(["disks", "ip4_interfaces", "ipv4", "ipv6", "labels", "os"])),
        ("network.ip_addrs", json!(["10.0.0.9", "10.0.0.10", "192.168.0.1"])),
        ("network.ip_addrs eth*,lo True", json!(["10.0.0.9", "10.0.0.10", "127.0.0.1"])),
        ("network.ip_addrs cidr=192.168.0.0/16", json!(["192.168.0.1"])),
        ("network.ip_addrs6", json!(["fd00::1"])),
        ("test.ping", json!(false)),
    ] {
        assert_eq!(call(line), Ok(expected), "{line}");
    }
}

#[test]
fn a_wrong_call_says_how_to_write_it() {
    for (line, remedy) in [
        ("cmd.run ls", "use grains.items"),
        ("grains.get", "grains.get KEY"),
        ("grains.item", "grains.item KEY..."),
        ("grains.item os sanitize=True", "grains.item KEY..."),
        ("grains.items os", "write: grains.items"),
        ("grains.get os delimiter=", "empty"),
        ("network.ip_addrs cidr=10/8", "10.0.0.0/8"),
        ("network.ip_addrs eth0 eth1", "True or False"),
        (&format!("grains.item{}", " os".repeat(257)), "at most 256"),
    ] {
        assert!(call(line).unwrap_err().contains(remedy), "{line}: {:?}", call(line));
    }
}
