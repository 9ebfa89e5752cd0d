//! The metrics that the alert rules, the dashboard and the manual rely on.

use std::{collections::BTreeSet, fs};

use granary_tests::{Agent, Controller, Port, eventually, http_get, repository};

/// Each metric in a text, with the `label="value"` pairs that follow it in braces.
fn selectors(text: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    text.match_indices("granary_").map(|(start, _)| {
        let text = &text[start..];
        let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap());
        let labels = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).map(|(labels, _)| labels);
        // Prometheus adds `job` itself.
        let labels = labels.into_iter().flat_map(|labels| labels.split(',')).map(str::trim);
        (name, labels.filter(|label| !label.starts_with("job=")).collect())
    })
}

#[test]
fn the_alerts_the_dashboard_and_the_manual_match_a_running_controller() {
    let port = Port::reserve();
    let controller = Controller::start(&["--metrics-listen", &port.address().to_string()]);
    let _agent = Agent::with_grain(&controller, "cmp01", "kubernetes: {}");
    let page = eventually("the node is counted", || {
        let page = http_get(&port, "/metrics").unwrap();
        if page.contains("\ngranary_nodes{state=\"connected\"} 1\n") { Ok(page) } else { Err(page) }
    });
    http_get(&port, "/healthz").unwrap();
    http_get(&port, "/readyz").unwrap();

    let samples: String = page.split_inclusive('\n').filter(|line| line.starts_with("granary_")).collect();
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    for file in ["alerts.yml", "dashboard.json"] {
        let text = read(&format!("controller/deploy/monitoring/{file}")).replace("\\\"", "\"");
        assert_ne!(selectors(&text).count(), 0);
        for (name, wanted) in selectors(&text) {
            let exists = selectors(&samples)
                .any(|(sample, labels)| sample == name && wanted.iter().all(|label| labels.contains(label)));
            assert!(exists, "{file} uses {name}{wanted:?}, which is not among:\n{samples}");
        }
    }

    let family = |name: &str| {
        ["_bucket", "_sum", "_count"].iter().find_map(|part| name.strip_suffix(part)).unwrap_or(name).to_owned()
    };
    let names = |text: &str| selectors(text).map(|(name, _)| family(name)).collect::<BTreeSet<_>>();
    assert_eq!(names(&read("docs/monitoring.md")), names(&samples));
}
