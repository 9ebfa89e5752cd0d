//! Whose a name is.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::named;
use crate::roster::Seat;
use crate::{Node, Roster};

fn roster(names: &[&str]) -> Roster {
    let mut roster = Roster::default();
    for name in names {
        roster.insert(&named(name, true));
    }
    roster
}

/// The owners of `name` as a workload, a ConfigMap and a claim.
fn owners(roster: &Roster, name: &str) -> [String; 3] {
    let seat = Seat::new(roster, &named("onlooker", true));
    [seat.owner_of_name(name), seat.owner_of_config_map(name), seat.owner_of_claim(name)]
        .map(|owner| owner.unwrap_or("-").to_owned())
}

#[test]
fn the_longer_label_owns_a_name() {
    let roster = roster(&["Web.lab", "old-web", "hv", "hv-1", "0", "db01"]);
    for (name, expected) in [
        ("a-web", ["web.lab"; 3]),
        ("a-web-lab", ["web.lab"; 3]),
        ("a-old-web", ["old-web"; 3]),
        ("old-web", ["web.lab"; 3]),
        ("web", ["-"; 3]),
        ("a-cobweb", ["-"; 3]),
        ("a-web-1", ["-", "web.lab", "-"]),
        ("a-web-v2.10", ["-", "web.lab", "-"]),
        ("a-web-fe01ce2a", ["-", "web.lab", "-"]),
        ("a-web-config", ["-"; 3]),
        ("a-web-1-2", ["-"; 3]),
        ("a-web-db01", ["db01"; 3]),
        ("a-hv-1", ["hv-1"; 3]),
        ("a-hv-1-1", ["-", "hv-1", "-"]),
        ("a-hv-2", ["-", "hv", "-"]),
        ("a-web-0", ["0", "web.lab", "-"]),
        ("data-postgres-0", ["0", "-", "-"]),
    ] {
        assert_eq!(owners(&roster, name), expected, "{name}");
    }
}

#[test]
fn a_label_passes_to_the_next_in_line() {
    let mut roster = roster(&["a-b", "a.b"]);
    assert_eq!(owners(&roster, "x-a-b")[0], "a-b");
    assert_eq!(roster.remove(&named("a-b", true)), ["a.b".into()]);
    assert_eq!(owners(&roster, "x-a-b")[0], "a.b");
}

#[test]
fn a_short_name_counts_only_for_its_owner() {
    let mut roster = Roster::default();
    roster.insert(&named("a.two", false));
    assert_eq!([&owners(&roster, "x-a")[0], &owners(&roster, "x-a-two")[0]], ["-", "a.two"]);
}

#[test]
fn like_named_nodes_do_not_disturb_each_other() {
    let mut roster = Roster::default();
    for name in (0..100).flat_map(|n| [format!("hv-{n}.example.org"), format!("db{n}.example.org")]) {
        assert_eq!(roster.insert(&named(&name, true)), []);
    }
}

/// Everything that the roster can decide for `node` about these names.
fn verdicts(roster: &Roster, node: &Node, names: &[String]) -> Vec<bool> {
    let seat = Seat::new(roster, node);
    let mut verdicts = Vec::from_iter(node.kubernetes_names().iter().map(|host| seat.rival_for_host(host).is_none()));
    for name in names {
        let owners = [seat.owner_of_name(name), seat.owner_of_config_map(name), seat.owner_of_claim(name)];
        verdicts.extend(owners.map(|owner| owner == Some(seat.key())));
        verdicts.push(seat.rival_for_files(&format!("{}-{}", node.name, &name[2..])).is_none());
        let place = |label: &String| name.find(label).map(|start| start..start + label.len());
        verdicts.extend(seat.labels().iter().filter_map(place).map(|place| seat.stands_alone(name, place)));
    }
    verdicts
}

#[test]
fn an_arrival_or_a_departure_names_every_node_that_it_affects() {
    let mut names = vec!["x".to_owned()];
    for index in 0..40 {
        names.extend(["a", "b", "1"].map(|word| format!("{}-{word}", names[index])));
    }
    let names = &names[1..];
    let node = ("[ab1]([-._][ab1]){0,2}", any::<bool>()).prop_map(|(name, short)| named(&name, short));
    let check = |nodes: Vec<Node>| {
        let (mut roster, mut present) = (Roster::default(), Vec::<Node>::new());
        for node in nodes {
            let before = roster.clone();
            let leaver = present.extract_if(.., |other| other.name == node.name).next();
            let affected = match &leaver {
                Some(leaver) => roster.remove(leaver),
                None => roster.insert(&node),
            };
            for other in present.iter().filter(|other| !affected.contains(&other.name.key().into())) {
                prop_assert!(verdicts(&before, other, names) == verdicts(&roster, other, names), "{node:?} {other:?}");
            }
            present.extend(leaver.is_none().then_some(node));
        }
        Ok(())
    };
    TestRunner::deterministic().run(&vec(node, 2..6), check).unwrap();
}
