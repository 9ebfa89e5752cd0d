//! Projects and their local volumes.

use insta::assert_snapshot;

use super::language::render_control;
use super::outline::{complaints, manifests, outline};

const PROJECT: &str = include_str!("fixtures/project.yml");

#[test]
fn every_key_of_a_project_is_rendered() {
    let rendering = render_control(PROJECT);
    assert_eq!(rendering.all_faults().chain(rendering.all_warnings()).next(), None);
    assert_snapshot!(outline(&manifests(&rendering, |_| true)));

    let directories = rendering.units.iter().filter_map(|unit| unit.directory.as_ref());
    let directories = Vec::from_iter(directories.map(|at| (at.node.as_str(), at.path.as_str(), at.uid, at.gid)));
    assert_eq!(
        directories,
        [("hv01.lab", "/mnt/ssd/shop/db", Some(3000), Some(6000)), ("hv02", "/mnt/ssd/seed", Some(3000), Some(50))]
    );
}

#[test]
fn a_slip_in_a_project_is_refused_by_name() {
    for (old, new, told) in [
        ("options:", "optons:", "did you mean `options`"),
        ("uids:", "oc: []\n      uids:", "runs no `oc` scripts"),
        ("path: db,", "path: ../db,", "without `..`"),
        ("{volume: ssd, path: db", "{volume: hdd, path: db", "kubernetes:control:storage"),
        ("kind: StatefulSet", "kind: DeploymentConfig", "only a StatefulSet"),
        ("variant: small", "variant: tiny", "names no key"),
        ("80/8080", "80:8080", "must be a port"),
        ("secret@db/root", "secret@db", "secret@NAME/KEY"),
    ] {
        let rendering = render_control(&PROJECT.replace(old, new));
        assert!(complaints(&rendering).contains(told), "{new}: {}", complaints(&rendering));
        assert!(rendering.manifests().all(|manifest| manifest.is_never_recreated || manifest.id.name != "main-db"));
    }
}

#[test]
fn a_warning_is_told_wherever_it_arises() {
    for (pillar, told) in [
        ("control: {storage: {ssd: {mount: /ssd, size: 1}}}", "storage:ssd:size"),
        (
            "{master: {namespace: {shop: {enabled: true}}}, control: {project: {shop: {apps: {a: {pods: {a: {images: [{image: a}]}}}}}}}}",
            "instantiate: true",
        ),
        (
            "control: {project: {shop: {pods: {a: {kind: DaemonSet, sched: {replicas: 2}, images: [{image: a}]}}}}}",
            "sched:replicas: has no effect on a DaemonSet",
        ),
    ] {
        let rendering = render_control(pillar);
        assert_eq!(rendering.all_faults().next(), None);
        assert!(rendering.all_warnings().any(|warning| warning.to_string().contains(told)), "{pillar}");
    }
}
