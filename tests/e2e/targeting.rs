//! Salt's targets, through real agents and the command line.
//!
//! `GRANARY_TARGET_CASES` names another file of cases, in the form of `fixtures/targeting.yml`.

use std::{env, fs};

use granary_tests::{Agent, Controller, eventually_eq, parse_yaml};
use serde_json::Value;

use crate::fixtures::*;

fn flag(target_type: &str) -> &'static str {
    let flags =
        [("list", "-L"), ("pcre", "-E"), ("grain", "-G"), ("grain_pcre", "-P"), ("ipcidr", "-S"), ("compound", "-C")];
    flags.iter().find(|(name, _)| *name == target_type).map_or("--tgt-type=glob", |(_, flag)| flag)
}

#[test]
fn each_target_selects_its_nodes_or_is_refused() {
    let file = parse_yaml(&match env::var_os("GRANARY_TARGET_CASES") {
        Some(path) => fs::read_to_string(path).unwrap(),
        None => include_str!("fixtures/targeting.yml").into(),
    });
    let controller = Controller::start(&[]);
    let nodes = file["nodes"].as_object().unwrap();
    let agents: Vec<_> =
        nodes.iter().map(|(name, grains)| Agent::with_grain(&controller, name, &grains.to_string())).collect();
    eventually_eq("all publish", || controller.mine("*").as_object().unwrap().len(), agents.len());

    let cases = file["cases"].as_array().unwrap();
    let failures = cases.iter().filter_map(|case| {
        let [target_type, target] = ["type", "target"].map(|key| case[key].as_str().unwrap());
        let output = controller.cli(&["mine", "get", "-o", "json", flag(target_type), target, "test.ping"]);
        let passes = match serde_json::from_str::<serde_json::Map<_, _>>(&output.stdout) {
            Ok(answer) => {
                let mut selected = Vec::from_iter(answer.keys().cloned());
                selected.sort();
                output.status.success() && case["matches"] == Value::from(selected)
            }
            Err(_) => case["matches"].is_null() && output.status.code() == Some(1) && output.stderr.contains("target"),
        };
        (!passes).then(|| format!("{case}\n{output}"))
    });
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(!cases.is_empty());
    println!("{} targets passed", cases.len());
}

#[test]
fn a_bad_target_prints_why_and_no_nodes() {
    let controller = Controller::start(&[]);
    Agent::with_grain(&controller, &"a".repeat(50), &web_grain("v1")).wait_until_applied();
    let refusal = |target| {
        let output = controller.cli(&["mine", "get", "--tgt-type", "compound", target, "grains.items"]);
        assert_eq!(output.stdout, "");
        output.failure()
    };
    assert_mentions(&refusal("a* and or b*"), "\n  a* and or b*\n         ^\n");
    assert_mentions(&refusal(r"not E@(a|aa)+\1b"), "cut off");
    assert_mentions(&controller.cli(&["mine", "get", "-G", "-L", "a", "test.ping"]).failure(), "cannot be used with");
}
