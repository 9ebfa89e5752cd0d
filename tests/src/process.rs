//! Background programs that never outlive the test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::{mem, thread};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit, set_parent_process_death_signal};

use crate::{Outcome, eventually};

/// How much of each log a failed test shows.
const LOG_TAIL_LINES: usize = 30;

/// A program that can be stopped and started again, with one log for all its runs.
pub struct Process {
    command: Command,
    log: PathBuf,
    child: Child,
}

impl Process {
    /// Starts `command`, appending all that it prints to the file `log`.
    pub fn start(mut command: Command, log: PathBuf) -> Self {
        log_to(&mut command, &log);
        let child = spawn(&mut command, Signal::KILL);
        Self { command, log, child }
    }

    /// Adds arguments for its next start.
    pub fn add_args(&mut self, args: &[impl AsRef<std::ffi::OsStr>]) {
        self.command.args(args);
    }

    /// Kills it if it still runs, and starts it again.
    pub fn restart(&mut self) {
        self.kill();
        self.child = spawn(&mut self.command, Signal::KILL);
    }

    /// Gives one of its options another value, from its next start on.
    #[track_caller]
    pub fn set_option(&mut self, option: &str, value: impl AsRef<OsStr>) {
        let mut args: Vec<&OsStr> = self.command.get_args().collect();
        let place = args.iter().position(|arg| *arg == option).unwrap();
        args[place + 1] = value.as_ref();
        let mut command = Command::new(self.command.get_program());
        for (variable, setting) in self.command.get_envs() {
            match setting {
                Some(setting) => command.env(variable, setting),
                None => command.env_remove(variable),
            };
        }
        log_to(command.args(args), &self.log);
        self.command = command;
    }

    /// Sets an environment variable, from its next start on.
    pub fn set_variable(&mut self, variable: &str, value: impl AsRef<OsStr>) {
        self.command.env(variable, value);
    }

    /// Makes its allocations fail, which ends it, once it has grown by `bytes`.
    pub fn cap_memory_growth(&self, bytes: u64) {
        // Relative, because what it starts with depends on the number of cores.
        let cap = Some(self.memory("VmData:") + bytes);
        prlimit(Some(Pid::from_child(&self.child)), Resource::Data, Rlimit { current: cap, maximum: cap }).unwrap();
    }

    /// The most memory that it has had in use, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).unwrap();
        size.trim().parse::<u64>().unwrap() * 1024
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    /// Sends SIGTERM and waits for it to end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.child.try_wait().unwrap())
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Like [`eventually`], but fails at once if the process ends.
    #[track_caller]
    pub fn wait_until<O: Outcome>(&mut self, what: &str, mut look: impl FnMut() -> O) -> O::Value {
        eventually(what, || {
            if let Some(status) = self.child.try_wait().unwrap() {
                panic!("{:?} ended ({status}) before: {what}", self.command);
            }
            look()
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
            eprintln!("---- end of {} ----\n{tail}", self.log.display());
        }
    }
}

fn log_to(command: &mut Command, log: &Path) {
    let file = File::options().create(true).append(true).open(log).unwrap();
    command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
}

/// Starts a child that gets `signal` when the test program ends, however it ends.
pub(crate) fn spawn(command: &mut Command, signal: Signal) -> Child {
    // The kernel watches the thread that started the child, so one lasting thread starts them all.
    type Job = Box<dyn FnOnce() + Send>;
    static PARENT: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(|| jobs.into_iter().for_each(|job| job()));
        sender
    });

    #[expect(unsafe_code, reason = "only the child itself can ask for this signal")]
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || Ok(set_parent_process_death_signal(Some(signal))?));
    }

    let mut lent = mem::replace(command, Command::new(""));
    let (reply, replies) = mpsc::channel();
    PARENT.send(Box::new(move || reply.send((lent.spawn(), lent)).unwrap())).unwrap();
    let (child, returned) = replies.recv().unwrap();
    *command = returned;
    child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}; tests/run provides it", command.get_program()))
}
