//! Where the controllers are.

use anyhow::{Context, anyhow, bail};
use granary_pillar::{Pillar, Value};
use granary_runtime::tls;

/// Where the formula's pillars have named the masters over the years, newest first.
const MEMBER_LISTS: [&str; 2] = ["kubernetes:pool:apiserver:members", "kubernetes:pool:master:apiserver:members"];
const SINGLE_HOST: &str = "kubernetes:pool:master:host";

/// The Kubernetes masters, at Granary's port: a member's own `port` is the API server's.
pub fn from_pillar(pillar: &Pillar) -> anyhow::Result<Vec<String>> {
    for key in MEMBER_LISTS {
        match pillar.get(key)? {
            None | Some(Value::Null) => {}
            Some(Value::List(members)) if members.is_empty() => {}
            Some(Value::List(members)) => {
                let hosts = members.iter().map(|member| member.get("host").unwrap_or(member));
                return hosts
                    .enumerate()
                    .map(|(index, host)| address_at(&format!("{key}:{index}:host"), host))
                    .collect();
            }
            Some(other) => bail!("{key} should be a list, not {}; correct it or pass --controller", other.kind_name()),
        }
    }
    let host = pillar.get(SINGLE_HOST)?.with_context(|| {
        format!("the pillar names no controller: pass --controller, or set {} or {SINGLE_HOST}", MEMBER_LISTS[0])
    })?;
    Ok(vec![address_at(SINGLE_HOST, &host)?])
}

fn address_at(key: &str, host: &Value) -> anyhow::Result<String> {
    address(host.as_text().unwrap_or_default())
        .map_err(|fault| anyhow!("{key}: {fault}; correct it or pass --controller"))
}

/// Checks an address, and adds the default port if it has none.
pub fn address(text: &str) -> Result<String, &'static str> {
    let address = tls::with_default_port(text.trim());
    match address.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains(['/', ' ']) && matches!(port.parse::<u16>(), Ok(1..)) =>
        {
            Ok(address)
        }
        _ => Err("expected HOST or HOST:PORT, without a scheme"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(pool: &str) -> anyhow::Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("kubernetes: {{pool: {pool}}}")).unwrap();
        from_pillar(&Pillar::load(file.path(), None, &Value::Null).unwrap())
    }

    #[test]
    fn members_come_before_the_single_host() {
        let both = "{apiserver: {members: [{host: a, port: 443}, {host: '::1'}]}, master: {host: c}}";
        assert_eq!(named(both).unwrap(), ["a:7465", "[::1]:7465"]);
        assert_eq!(named("{master: {host: c, apiserver: {members: [{host: b}]}}}").unwrap(), ["b:7465"]);
        assert_eq!(named("{apiserver: {members: []}, master: {host: c}}").unwrap(), ["c:7465"]);
    }

    #[test]
    fn an_unusable_pillar_asks_for_the_option() {
        for pool in ["{}", "{master: {host: }}", "{apiserver: {members: [{name: a}]}}", "{apiserver: {members: a}}"] {
            assert!(named(pool).unwrap_err().to_string().contains("--controller"), "{pool}");
        }
    }
}
