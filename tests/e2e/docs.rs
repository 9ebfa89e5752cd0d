//! The examples in the README and the manual.

use std::fs;

use granary_tests::{Run, Scratch, binary, files_under, parse_yaml, repository};

#[test]
fn every_complete_example_renders() {
    let manual = files_under(&repository().join("docs")).into_iter().map(|page| format!("docs/{page}"));
    let mut rendered = 0;
    for page in manual.chain(["README.md".to_owned()]).filter(|page| page.ends_with(".md")) {
        for example in complete_examples(&fs::read_to_string(repository().join(&page)).unwrap()) {
            let dir = Scratch::create();
            dir.write("input/cmp01", &example);
            dir.write("empty/cmp01", "kubernetes: {}");
            let input: &[&str] = if example.starts_with("grants:") {
                &["--grains", "empty", "--policy", "input/cmp01"]
            } else if is_pillar(&example) {
                &["--pillar", "input/cmp01", "--node", "cmp01"]
            } else {
                &["--grains", "input"]
            };
            let output = binary("granary").current_dir(dir.path()).arg("render").args(input).run();
            assert!(output.status.success(), "this example in {page} is refused:\n{example}\n\n{output}");
            rendered += 1;
        }
    }
    assert!(rendered > 0, "found no examples");
}

/// The YAML blocks that are whole files. One in a list item loses its indentation.
fn complete_examples(page: &str) -> Vec<String> {
    let (mut lines, mut examples) = (page.lines(), Vec::new());
    while let Some(indent) = lines.find_map(|line| line.strip_suffix("```yaml")) {
        let block = lines.by_ref().take_while(|line| line.trim() != "```");
        let block: Vec<&str> = block.map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
        let first = block.iter().find(|line| !line.is_empty() && !line.starts_with('#'));
        if first.is_some_and(|line| ["kubernetes:", "parameters:", "grants:"].iter().any(|key| line.starts_with(key))) {
            examples.push(block.join("\n"));
        }
    }
    examples
}

/// A grain file starts with `kubernetes:` too, but has none of these sections below it.
fn is_pillar(example: &str) -> bool {
    let file = parse_yaml(example);
    file.get("kubernetes").is_none_or(|top| ["pool", "control", "master"].iter().any(|key| top.get(key).is_some()))
}
