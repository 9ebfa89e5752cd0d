//! Plans for one node, step by step, in surroundings that the test decides.

use granary_pillar::yaml;
use granary_render::{Context, Node, Policy, Quota, Roster};

use super::*;
use crate::ledger::{self, Stage};

const DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
struct World {
    ledger: Ledger,
    started_at: Timestamp,
    now: Timestamp,
    is_done: bool,
    is_ready: bool,
    is_crowded: bool,
    is_braked: bool,
}

impl Surroundings for World {
    fn rival(&self, _: &Claim) -> Option<&Owner> {
        None
    }

    fn is_done(&self, _: &Entry) -> bool {
        self.is_done
    }

    fn is_foreign(&self, _: &Entry) -> bool {
        false
    }

    fn can_take_over(&self, _: &Entry) -> bool {
        self.is_done
    }

    fn rollout(&self, _: &Entry) -> Option<Rollout> {
        Some(Rollout { is_complete: self.is_ready, ..Rollout::default() })
    }

    fn has_directory(&self, _: &Directory) -> bool {
        true
    }

    fn is_used(&self, _: &ObjectId) -> bool {
        false
    }

    fn is_serving(&self, _: &ObjectId) -> bool {
        self.is_ready
    }

    fn serves_other_version(&self, _: &Manifest) -> bool {
        false
    }

    fn may_restart(&self, _: &str) -> bool {
        !self.is_crowded
    }

    fn quota(&self, staying: Vec<&Manifest>, leaving: Vec<&Manifest>) -> Option<Quota> {
        Some(Policy::default().quota("n1", staying, leaving))
    }

    fn is_too_much(&self, _: &Losses) -> bool {
        self.is_braked
    }
}

impl World {
    fn running(kubernetes: &str) -> Self {
        let mut world = Self::default();
        world.declare(kubernetes);
        Self { is_ready: true, ..world }
    }

    fn declare(&mut self, kubernetes: &str) -> Vec<Obstacle> {
        let (node, mut roster) = (Node { name: "n1".parse().unwrap(), owns_short_name: true }, Roster::default());
        roster.insert(&node);
        let (context, grain) = (
            Context { instance: "test", storage: &std::collections::BTreeMap::new() },
            yaml::parse(kubernetes).unwrap(),
        );
        let rendering = granary_render::node(&context, &Policy::default(), &roster, &node, &grain);
        let plan = Planner { surroundings: self, prune_delay: DELAY, started_at: self.started_at, now: self.now }
            .plan(&self.ledger, Some(&rendering));
        self.ledger = plan.ledger;
        plan.obstacles.into_values().collect()
    }

    fn stages(&self) -> Vec<(&str, Stage)> {
        ledger::entries(&self.ledger).map(|entry| (entry.manifest.id.name.as_str(), entry.stage)).collect()
    }
}

fn service(name: &str, tag: &str) -> String {
    format!("service: {{service: {name}, container: {{main: {{image: a, tag: {tag}}}}}}}")
}

#[test]
fn a_service_that_returns_within_the_delay_is_untouched() {
    let mut world = World::running(&service("web", "1"));
    let before = world.ledger.clone();
    world.declare("{}");
    world.now += DELAY / 2;
    world.declare(&service("web", "1"));
    assert_eq!(world.ledger, before);
}

#[test]
fn a_withdrawn_service_is_due_after_the_delay_and_remembered_until_it_is_gone() {
    let mut world = World::running(&service("web", "1"));
    world.declare("{}");
    world.now += DELAY;
    world.declare("{}");
    world.declare("{}");
    assert_eq!(world.stages(), [("web-n1", Stage::Due)]);
    world.is_done = true;
    world.declare("{}");
    assert_eq!(world.stages(), []);
}

#[test]
fn a_grain_with_any_fault_withdraws_nothing() {
    for grain in ["~", "servcie: {}", "service: {service: web}", "services: {other: {service: x}}"] {
        let mut world = World::running(&service("web", "1"));
        world.declare(grain);
        assert_eq!(world.stages(), [("web-n1", Stage::Current)], "{grain}");
    }
}

#[test]
fn a_predecessor_goes_once_its_successor_is_in_place() {
    let mut world = World::running(&service("web", "1"));
    world.declare(&service("www", "1"));
    assert_eq!(world.stages(), [("web-n1", Stage::Replaced), ("www-n1", Stage::Current)]);
    world.is_done = true;
    world.declare(&service("www", "1"));
    assert_eq!(world.stages(), [("web-n1", Stage::Due), ("www-n1", Stage::Current)]);
}

#[test]
fn only_changes_that_stop_ready_pods_wait_for_their_turn() {
    let turn = [Obstacle::Turn("web".into())];
    let crowded = || World { is_crowded: true, ..World::running(&service("web", "1")) };
    assert_eq!(crowded().declare(&service("web", "2")), turn);
    assert_eq!(crowded().declare(&service("www", "1")), turn);
    assert_eq!(
        crowded().declare(&service("web", "2").replace("service: {", "services: {moved: {").replace("}}}", "}}}}")),
        turn
    );
    assert_eq!(crowded().declare(&service("web, replicas: 2", "1")), []);
    assert_eq!(World { is_ready: false, ..crowded() }.declare(&service("web", "2")), []);
}

#[test]
fn a_node_keeps_its_turn_until_it_is_ready() {
    let mut world = World::running(&service("web", "1"));
    world.declare(&service("web", "bad"));
    world.is_crowded = true;
    assert_eq!(world.declare(&service("web", "fixed")), []);
    assert_eq!(world.ledger["local"].restarting.as_deref(), Some("web"));
    world.is_done = true;
    world.declare(&service("web", "fixed"));
    assert_eq!(world.ledger["local"].restarting, None);
}

#[test]
fn a_held_removal_outlasts_the_brake_until_it_is_confirmed() {
    for grain in ["{}", &service("www", "1")] {
        let mut world = World { is_braked: true, ..World::running(&service("web", "1")) };
        world.declare(grain);
        (world.is_braked, world.is_done, world.now) = (false, true, world.now + DELAY * 1000);
        world.declare(grain);
        assert!(matches!(world.stages()[..], [("web-n1", Stage::Current | Stage::Withdrawn { .. })]), "{grain}");

        world.ledger.get_mut("local").unwrap().removal = Removal::Confirmed;
        world.declare(grain);
        assert_eq!(world.stages()[0], ("web-n1", Stage::Due), "{grain}");
    }
}

#[test]
fn a_definition_that_moves_to_another_key_stays_until_it_can_come_in() {
    for changes in ["service: web", "service: www, namespace: defualt"] {
        let mut world = World { is_crowded: true, ..World::running(&service("web", "1")) };
        world.declare(&format!("services: {{moved: {{{changes}, container: {{main: {{image: b}}}}}}}}"));
        assert_eq!(world.stages(), [("web-n1", Stage::Current)], "{changes}");
    }
}

#[test]
fn scaling_to_nothing_is_held_like_a_removal() {
    let mut world = World { is_braked: true, ..World::running(&service("web", "1")) };
    assert_eq!(world.declare(&service("web, replicas: 0", "1")), [Obstacle::Removal]);
}

#[test]
fn a_confirmed_rename_does_not_confirm_a_withdrawal() {
    let mut world = World { is_braked: true, is_crowded: true, ..World::running(&service("web", "1")) };
    world.ledger.get_mut("local").unwrap().removal = Removal::Confirmed;
    world.declare(&service("www", "1"));
    world.declare("{}");
    assert_eq!(world.ledger["local"].removal, Removal::Held);
}

#[test]
fn the_prune_delay_starts_over_with_the_controller() {
    let mut world = World::running(&service("web", "1"));
    world.declare("{}");
    (world.started_at, world.now) = (world.now + DELAY * 2, world.now + DELAY * 2);
    world.declare("{}");
    assert!(matches!(world.stages()[..], [(_, Stage::Withdrawn { .. })]));
}
