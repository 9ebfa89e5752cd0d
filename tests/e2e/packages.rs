//! The Debian packages, installed by dpkg into a scratch root.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use granary_tests::{Run, Scratch, binary_dir, files_under, repository};

use crate::fixtures::*;

const PROGRAMS: [&str; 2] = ["granary", "granary-agent"];
const MAIN_JOB: &str = "pool_services::the_libvirt_pillar_gives_a_deployment_and_no_service";

/// A root folder with a package database of its own.
struct Machine(Scratch);

impl Machine {
    fn new() -> Self {
        let dir = Scratch::create();
        dir.write("root/var/lib/dpkg/status", "");
        // The packages' scripts run unconfined, and must leave the real machine's services alone.
        fs::create_dir(dir.join("bin")).unwrap();
        for program in ["systemctl", "deb-systemd-helper", "deb-systemd-invoke"] {
            symlink("/bin/true", dir.join("bin").join(program)).unwrap();
        }
        Self(dir)
    }

    #[track_caller]
    fn dpkg(&self, args: &[&str]) {
        let mut dpkg = Command::new("dpkg");
        dpkg.current_dir(self.0.path()).env("PATH", format!("{}:/usr/bin:/bin", self.0.join("bin").display()));
        dpkg.arg("--root").arg(self.0.join("root")).arg("--log").arg(self.0.join("dpkg.log"));
        dpkg.arg("--force-not-root,script-chrootless,bad-path,depends,unsafe-io").args(args).run().success();
    }

    #[track_caller]
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.join("root").join(path)).unwrap()
    }
}

#[test]
fn the_packages_run_the_main_job_and_leave_state_alone() {
    let machine = Machine::new();
    let root = machine.0.join("root");
    let mut package = Command::new(repository().join("tests/package"));
    package.env("GRANARY_BIN_DIR", binary_dir()).arg(machine.0.join("debs"));
    package.args(["--fast", "--compress-type", "gz", "--compress-system"]).run().success();
    machine.dpkg(&["--install", "--recursive", "debs"]);

    let installed = files_under(&root).join("\n") + "\n";
    for program in PROGRAMS {
        for path in ["systemd/system/@.service", "man1/@.1.gz", "bash-completion/completions/@", "/_@", "/@.fish"] {
            assert_mentions(&installed, &(path.replace('@', program) + "\n"));
        }
        assert_mentions(&machine.read(&format!("var/lib/dpkg/info/{program}.postinst")), "try-restart");
        assert_eq!(machine.read(&format!("var/lib/dpkg/info/{program}.conffiles")).trim(), settings(program));
    }

    let mut main_job = Command::new(env::current_exe().unwrap());
    main_job.env("GRANARY_BIN_DIR", root.join("usr/bin")).current_dir(&root).args(["--exact", MAIN_JOB]);
    assert_mentions(&main_job.run().success(), "1 passed");

    let state = ["/var/lib/granary/store", "/var/lib/granary-agent/identity", "/srv/kubernetes/manifest"];
    let edited = [state.map(String::from).as_slice(), &PROGRAMS.map(settings)].concat();
    for path in &edited {
        machine.0.write(&format!("root{path}"), "kept");
    }
    // dpkg takes the same steps for the same version as for a newer one.
    machine.dpkg(&["--install", "--recursive", "debs"]);
    machine.dpkg(&["--remove", "granary", "granary-agent"]);
    assert!(!root.join("usr/bin/granary").exists());
    edited.iter().for_each(|path| assert_eq!(machine.read(&path[1..]), "kept"));
    machine.dpkg(&["--purge", "granary", "granary-agent"]);
    state.iter().for_each(|path| assert_eq!(machine.read(&path[1..]), "kept"));
}

fn settings(program: &str) -> String {
    format!("/etc/default/{program}")
}

#[test]
fn the_binaries_need_nothing_but_glibc() {
    let glibc = ["linux-vdso.", "ld-linux", "libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so"];
    for program in PROGRAMS {
        let libraries = Command::new("ldd").arg(binary_dir().join(program)).run().success();
        assert!(libraries.lines().all(|line| glibc.iter().any(|name| line.contains(name))), "{libraries}");
    }
}
