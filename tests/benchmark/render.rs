//! All manifests, cold.

use std::fs;
use std::path::Path;

use granary_tests::{Scratch, binary, files_under, parse_yaml};

use crate::Sizes;
use crate::figures::{Goal, Peer, Samples, Table, timed};
use crate::process::output_of;
use crate::salt::Salt;

/// What both sides must agree on.
const FIELDS: [&str; 5] = [
    "/kind",
    "/metadata/name",
    "/spec/ports/0/port",
    "/spec/template/spec/containers/0/image",
    "/spec/template/spec/containers/0/env",
];

pub fn run(table: &mut Table, sizes: &Sizes, count: usize, grains: &Path, salt: Option<&Salt>) {
    let dir = Scratch::create();
    let render = |round: usize| {
        let mut render = binary("granary");
        render.args(["render", "--grains"]).arg(grains).arg("--manifest-dir").arg(dir.join(&round.to_string()));
        timed(|| drop(output_of(&mut render)))
    };
    let times = Samples::from_iter((0..sizes.repeats).map(render));
    let files = files_under(&dir.join("0"));
    assert_eq!(files.len(), count * 2);
    if let Some(theirs) = salt.map(|salt| salt.work.join(format!("cold-{count}"))) {
        assert_eq!(files_under(&theirs), files);
        for file in files {
            let [ours, theirs] =
                [&dir.join("0"), &theirs].map(|folder| parse_yaml(&fs::read_to_string(folder.join(&file)).unwrap()));
            assert_eq!(FIELDS.map(|field| ours.pointer(field)), FIELDS.map(|field| theirs.pointer(field)), "{file}");
        }
    }
    let peer = Peer("Salt", salt.map(|salt| salt.figure(&format!("/cold/{count}"))), Goal::Better(25.0));
    table.times(&format!("all manifests, {count} nodes"), &times, peer);
}
