//! Addresses and subnets.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::Value;

/// Reads `10.0.0.1`, `10.0.0.0/8` or `10.0.0.0/255.0.0.0`, or the same for IPv6.
pub fn subnet(text: &str) -> Result<IpNet, String> {
    let (address, size) = text.split_once('/').map_or((text, None), |(address, size)| (address, Some(size)));
    let address: IpAddr = address.parse().map_err(|_| "expected an address or a subnet, such as 10.0.0.0/8")?;
    let single = IpNet::from(address);
    let Some(size) = size else { return Ok(single) };
    let subnet = match size.parse::<IpAddr>() {
        Ok(mask) => IpNet::with_netmask(address, mask).ok(),
        Err(_) => size.parse().ok().and_then(|length| IpNet::new(address, length).ok()),
    };
    match subnet {
        None => Err(format!("expected a netmask or a length of up to {} after the `/`", single.max_prefix_len())),
        Some(subnet) if subnet != subnet.trunc() => {
            Err(format!("the subnet has host bits set; write {}", subnet.trunc()))
        }
        Some(subnet) => Ok(subnet),
    }
}

/// The addresses in a grain that holds one, or a list of them.
pub fn addresses(grain: &Value) -> impl Iterator<Item = IpAddr> {
    let items = grain.as_list().unwrap_or(std::slice::from_ref(grain));
    items.iter().filter_map(|item| item.as_text()?.parse().ok())
}
