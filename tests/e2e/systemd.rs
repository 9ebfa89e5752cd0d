//! The units, and what the programs tell systemd. No systemd is booted: the test holds the notify socket.

use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::{fs, iter};

use granary_tests::{Agent, Controller, Port, Process, Run, Scratch, binary, binary_dir, eventually, repository};

use crate::fixtures::*;

/// systemd's end of `NOTIFY_SOCKET`.
struct Manager {
    socket: UnixDatagram,
    _dir: Scratch,
}

impl Manager {
    /// Starts `process` again, as a service with a watchdog.
    fn adopt(process: &mut Process) -> Self {
        let dir = Scratch::create();
        let socket = UnixDatagram::bind(dir.join("notify")).unwrap();
        socket.set_nonblocking(true).unwrap();
        process.set_variable("NOTIFY_SOCKET", dir.join("notify"));
        process.set_variable("WATCHDOG_USEC", "400000");
        process.restart();
        Self { socket, _dir: dir }
    }

    fn next(&self) -> Option<String> {
        let mut message = [0; 4096];
        self.socket.recv(&mut message).ok().map(|size| String::from_utf8_lossy(&message[..size]).into_owned())
    }

    /// Returns the next message that mentions `words`.
    #[track_caller]
    fn hears(&self, words: &str) -> String {
        eventually(&format!("systemd hears {words:?}"), || {
            iter::from_fn(|| self.next()).find(|message| message.contains(words))
        })
    }

    #[track_caller]
    fn sees_it_fed_until_stopped(&self, process: &mut Process) {
        self.hears("WATCHDOG=1");
        self.hears("WATCHDOG=1");
        process.signal(rustix::process::Signal::TERM);
        self.hears("STOPPING=1");
        assert!(process.wait().success());
    }
}

#[test]
fn the_units_are_valid_and_confined() {
    let dir = Scratch::create();
    let read = |name: &str| fs::read_to_string(repository().join("systemd").join(name)).unwrap();
    // `verify` wants the programs to exist.
    let unit = |name: &str| read(name).replace("/usr/bin", binary_dir().to_str().unwrap());
    dir.write("volumes/granary-agent.service.d/volume-root.conf", &read("volume-root.conf"));
    for path in ["plain/granary.service", "plain/granary-agent.service", "volumes/granary-agent.service"] {
        let path = dir.write(path, &unit(path.split_once('/').unwrap().1));
        let analyze = |args: &[&str]| Command::new("systemd-analyze").args(args).arg(&path).run();
        let verdict = analyze(&["verify"]);
        assert_eq!(verdict.stderr, "");
        assert_eq!(verdict.success(), "");
        // In tenths.
        analyze(&["security", "--offline=true", "--threshold=25"]).success();
    }
}

#[test]
fn an_agent_that_never_joined_is_ready_without_a_controller() {
    let (dir, nobody) = (Scratch::create(), Port::reserve());
    let mut run = binary("granary-agent");
    run.args(["run", "--node", "cmp01", "--controller", &nobody.address().to_string()]);
    run.arg("--token-file").arg(dir.write("token", "none"));
    run.arg("--state-dir").arg(dir.join("state"));
    run.arg("--grain-file").arg(dir.write("grain", &web_grain("v1")));
    let mut agent = Process::start(run, dir.join("log"));

    let manager = Manager::adopt(&mut agent);
    assert_mentions(&manager.hears("READY=1"), "STATUS=cmp01: pending, not connected");
    manager.sees_it_fed_until_stopped(&mut agent);
}

#[test]
fn the_status_line_follows_an_agent_that_has_joined_and_has_no_token() {
    let controller = Controller::start(&[]);
    let mut agent = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    agent.wait_until_applied();
    agent.set_token("none");

    let manager = Manager::adopt(&mut agent.process);
    manager.hears(&format!("STATUS=cmp01: applied, connected to {}", controller.address()));
    agent.write("kubernetes: [");
    assert_mentions(&manager.hears("STATUS=cmp01: invalid"), agent.grain_file().to_str().unwrap());
}

#[test]
fn the_controller_answers_once_it_is_ready() {
    let mut controller = Controller::start(&[]);
    let manager = Manager::adopt(&mut controller.process);
    assert_mentions(&manager.hears("READY=1"), "STATUS=");
    controller.cli(&["nodes"]).success();
    manager.sees_it_fed_until_stopped(&mut controller.process);
}
