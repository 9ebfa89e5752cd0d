//! Running a command for its time, and what a process costs, from /proc.

use std::fs;
use std::process::Command;

/// The harness would fork this process first, whole fleet and all, and that would be timed too.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn field(file: &str, name: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap();
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
}

/// In bytes.
pub fn pss(id: u32) -> f64 {
    field(&format!("/proc/{id}/smaps_rollup"), "Pss:") * 1024.0
}

/// How often any of its threads has gone to sleep.
pub fn wake_ups(id: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{id}/task")).unwrap();
    threads
        .map(|thread| field(thread.unwrap().path().join("status").to_str().unwrap(), "voluntary_ctxt_switches:"))
        .sum()
}

pub fn descriptors(id: u32) -> usize {
    fs::read_dir(format!("/proc/{id}/fd")).unwrap().count()
}
