//! A grain file that cannot be used.

use std::fs::{self, File};
use std::io::Write;

use super::*;

#[test]
fn the_last_good_state_outlasts_an_unusable_grain_file_and_restarts() {
    let cluster = Cluster::start();
    let mut controller = Controller::start_on(&cluster, &PRUNE_AT_ONCE);
    let mut agent = web01(&controller);
    let file = agent.grain_file();
    let state = |controller: &Controller| {
        (contents(&controller.manifest_dir()), controller.mine("*")["web01"]["kubernetes"].clone())
    };
    let good = state(&controller);
    eventually_eq("the first writes", || cluster.writes_by("granary").len(), 2);

    let mut is_survived = |agent: &mut Agent, why: &str| {
        await_status(agent, why);
        await_listing(&controller, why);
        agent.process.kill();
        controller.restart();
        agent.process.restart();
        await_status(agent, ", connected to");
        await_status(agent, why);
        await_listing(&controller, why);
        agent.status(&["--wait", "--timeout", "100ms"]).failure();
        throughout(MOMENT, why, || state(&controller) == good);
    };

    fs::remove_file(&file).unwrap();
    is_survived(&mut agent, "does not exist");

    // What has been written so far is valid, and would remove the service.
    let mut writer = File::create(&file).unwrap();
    writer.write_all(b"kubernetes: {}\n").unwrap();
    is_survived(&mut agent, "is still being written");

    for (text, why) in [
        ("", "is empty"),
        ("kubernetes:\n", "was the file cut off?"),
        ("rack: r1\n", "has no `kubernetes` key"),
        ("kubernetes:\n  service: [web\n", "invalid YAML"),
        ("kubernetes:\n  service:\n\tservice: web\n", "line 3: YAML does not allow a tab"),
        ("\0\0\0\0", "not UTF-8 text"),
    ] {
        agent.write(text);
        is_survived(&mut agent, why);
    }
    drop(writer);
    assert_eq!(cluster.writes_by("granary").len(), 2);

    // With a definition that is cut short, the mine has the new grain but the outputs do not.
    agent.write("kubernetes:\n  service:\n    service: web\n");
    await_status(&agent, "refused");
    controller.restart();
    await_listing(&controller, "refused");
    throughout(MOMENT, "the files stay", || contents(&controller.manifest_dir()) == good.0);
    cluster.delete(Kind::DEPLOYMENT, "web-web01");
    await_live(&cluster, "v1");

    agent.write(&web_grain("v2"));
    agent.wait_until_applied();
    assert_eq!(live_tag(&cluster), "v2");
}
