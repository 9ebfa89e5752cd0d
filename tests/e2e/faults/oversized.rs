//! Grains past the limits, which must be refused without being built in memory.

use std::fs::File;

use super::*;

const MIB: usize = 1 << 20;
const MEMORY_CAP: u64 = 64 << 20;

/// Each with the words of its refusal. All of them withdraw the service, should they be taken in.
fn past_the_limits() -> Vec<(String, &'static str)> {
    let nested = |depth, inside: &str| format!("{}{inside}{}", "[".repeat(depth), "]".repeat(depth));
    let doubling = |seed: &str| {
        let double = |level| format!("\n- &a{} {{a: *a{level}, b: *a{level}}}", level + 1);
        format!("\n- &a0 {seed}{}", (0..40).map(double).collect::<String>())
    };
    let (large, deep, aliased) = ("limit of 1", "limit of 64 levels", "aliases expand");
    let values = [
        ("x".repeat(MIB), large),
        (nested(64, ""), deep),
        (doubling("{a: {a: {a: {a: {}}}}}"), "limit of 150000 values"),
        (nested(400_000, ""), deep),
        (format!("[&a {}, *a]", "x".repeat(MIB * 2 / 3)), large),
        (format!("\n{}", "- ".repeat(400_000)), deep),
        (format!("[{}]", ":,".repeat(500_000)), "limit of 150000 values"),
        (doubling(&"x".repeat(MIB / 2)), aliased),
    ];
    values.map(|(value, words)| (format!("kubernetes: {{}}\nbulk: {value}\n"), words)).into()
}

#[test]
fn the_agent_refuses_a_grain_past_the_limits_under_a_memory_cap() {
    let controller = Controller::start(&PRUNE_AT_ONCE);
    let mut agent = web01(&controller);
    // glibc gives each thread a heap, whose address space counts against the cap even after it is freed.
    agent.process.set_variable("MALLOC_ARENA_MAX", "1");
    agent.process.restart();
    agent.wait_until_applied();
    agent.process.cap_memory_growth(MEMORY_CAP);

    // This one is within the limit until it is laid out in blocks, as grains are sent.
    let indented = format!("bulk: {}[{}]{}", "{a: ".repeat(62), "x, ".repeat(149_000), "}".repeat(62));
    for (grain, words) in past_the_limits().into_iter().chain([(indented, "limit of 1 MiB")]) {
        agent.write(&grain);
        assert_mentions(&agent.status(&["--wait"]).failure(), words);
    }
    File::create(agent.grain_file()).unwrap().set_len(1 << 32).unwrap();
    assert_mentions(&agent.status(&["--wait"]).failure(), "larger than the limit");
    assert_eq!(written_tag(&controller), "v1");

    agent.write(&format!("{}bulk: {}\n", web_grain("v2"), "x".repeat(MIB - 1024)));
    await_written(&controller, "v2");
}

#[test]
fn the_controller_refuses_a_grain_past_the_limits_under_a_memory_cap() {
    let mut controller = Controller::start(&PRUNE_AT_ONCE);
    // mimalloc keeps what a thread has freed for a while, which would count beside the next thread's work.
    controller.process.set_variable("MIMALLOC_PURGE_DELAY", "0");
    controller.process.set_variable("TOKIO_WORKER_THREADS", "1");
    controller.restart();
    let mut agent = web01(&controller);
    controller.process.cap_memory_growth(MEMORY_CAP);
    // Its allocator reserves address space far ahead, so the cap alone would be loose.
    let peak_before = controller.process.peak_memory();

    for (grain, words) in past_the_limits() {
        let report = agent.publish_unchecked(&controller, "{}", &grain).unwrap();
        assert_mentions(&report.problems.concat(), words);
        let report = agent.publish_unchecked(&controller, &grain, &web_grain("v1")).unwrap();
        assert_mentions(&report.problems.concat(), "the host facts were refused");
    }
    let refusal = agent.publish_unchecked(&controller, "{}", &"x".repeat(100 * MIB)).unwrap_err();
    assert_mentions(&refusal, "too large");
    let growth = controller.process.peak_memory() - peak_before;
    assert!(growth < MEMORY_CAP, "it grew by {} MiB", growth >> 20);
    assert_eq!(written_tag(&controller), "v1");

    agent.write(&web_grain("v2"));
    agent.process.restart();
    await_written(&controller, "v2");
}
