//! What all commands of both programs have in common: help, completions, logs and pipes.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    process::{Command, Stdio},
};

use granary_tests::{Controller, Run, Scratch, binary, binary_dir, files_under};
use serde_json::Value;

const PROGRAMS: [&str; 2] = ["granary", "granary-agent"];

/// A command from words that hold no spaces.
fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = binary(words.next().unwrap());
    command.args(words);
    command
}

/// A command and all those below it, each with its help.
fn walk(line: &str) -> Vec<(String, String)> {
    let help = command(line).arg("--help").run().success();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let below = names.filter(|name| !["", "help"].contains(name)).flat_map(|name| walk(&format!("{line} {name}")));
    let mut commands: Vec<_> = below.collect();
    commands.push((line.to_owned(), help));
    commands
}

/// The long name of each option in a help text, with all that is said about it.
fn options(help: &str) -> Vec<(String, String)> {
    let mut options: Vec<(String, String)> = Vec::new();
    for line in help.lines() {
        if line.starts_with("  -") || line.starts_with("      --") {
            let mut words = line.split([' ', ',']);
            let name = words.clone().find(|word| word.starts_with("--")).or(words.find(|word| !word.is_empty()));
            options.push((name.unwrap().to_owned(), String::new()));
        }
        if let Some((_, text)) = options.last_mut() {
            text.extend(line.split_whitespace());
        }
    }
    options
}

#[test]
fn every_command_has_an_example_and_every_option_a_variable() {
    let commands: Vec<_> = PROGRAMS.into_iter().flat_map(walk).collect();
    let (_, create) = commands.iter().find(|(line, _)| line == "granary token create").unwrap();
    assert!(options(create).iter().any(|(name, _)| name == "--ttl"), "{create}");

    let mut lacking = Vec::new();
    for (line, help) in &commands {
        if !help.split_once("\nExample").is_some_and(|(_, examples)| examples.contains(line)) {
            lacking.push(format!("{line}: an example"));
        }
        for (name, text) in options(help) {
            if !text.contains("[env:GRANARY_") && !["--help", "--version"].contains(&name.as_str()) {
                lacking.push(format!("{line} {name}: a variable"));
            }
        }
    }
    assert_eq!(lacking, [""; 0]);
}

#[test]
fn both_programs_give_their_version_and_a_man_page_for_each_command() {
    for program in PROGRAMS {
        let version = binary(program).arg("--version").run().success();
        assert_eq!(version, format!("{program} {}\n", env!("CARGO_PKG_VERSION")));

        let dir = Scratch::create();
        binary(program).arg("man").arg(dir.join("man1")).run().success();
        let mut pages: Vec<_> = walk(program).iter().map(|(line, _)| line.replace(' ', "-") + ".1").collect();
        pages.sort();
        assert_eq!(files_under(&dir.join("man1")), pages);
    }
}

#[test]
fn bash_completes_commands_and_options() {
    for (typed, expected) in [("granary tok", "token\n"), ("granary-agent run --log-f", "--log-format\n")] {
        let script = r#"source <("$0/$1" completions bash)
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            read -r _ function _ < <(complete -p "$1" | grep -o -- '-F .*')
            "$function" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}""#;
        let output = Command::new("bash").args(["-c", script]).arg(binary_dir()).args(typed.split(' ')).run();
        assert_eq!(output.success(), expected);
    }
}

/// Each program's daemon, about to fail at a state folder that is a file.
fn doomed_daemons(dir: &Scratch) -> [Command; 2] {
    dir.write("a\nfile", "");
    ["granary serve --listen 127.0.0.1:0", "granary-agent run --controller 127.0.0.1:1 --node cmp01"].map(|line| {
        let mut daemon = command(line);
        daemon.current_dir(dir.path()).args(["--state-dir", "a\nfile"]);
        daemon
    })
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let entries = |log: &str| log.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let controller = Controller::start(&["--log-format", "json"]);
    let serving = entries(&controller.process.log()).into_iter().find(|entry| entry["message"] == "serving").unwrap();
    assert_eq!(serving["level"], "INFO");
    assert_eq!(serving["listen"], controller.address().to_string());
    assert!(serving["timestamp"].is_string());

    for mut daemon in doomed_daemons(&Scratch::create()) {
        let last = entries(&daemon.env("GRANARY_LOG_FORMAT", "json").run().failure()).pop().unwrap();
        assert_eq!(last["level"], "ERROR");
        assert!(last["message"].as_str().unwrap().contains("a\nfile"), "{last}");
    }
}

#[test]
fn the_journal_gets_priorities_and_no_timestamps() {
    let dir = Scratch::create();
    for mut daemon in doomed_daemons(&dir) {
        let journal = File::create(dir.join("journal")).unwrap();
        let identity = journal.metadata().unwrap();
        daemon.env("JOURNAL_STREAM", format!("{}:{}", identity.dev(), identity.ino()));
        assert_eq!(daemon.stderr(journal).status().unwrap().code(), Some(1));
        let log = fs::read_to_string(dir.join("journal")).unwrap();
        assert!(log.contains("<3>cannot ") && log.contains("a\n<3>file"), "{log}");

        // The variable is still set, but standard error now leads elsewhere.
        let log = daemon.run().failure();
        assert!(log.contains("Z ERROR cannot ") && !log.contains("<3>"), "{log}");
    }
}

fn closed_pipe() -> Stdio {
    io::pipe().unwrap().1.into()
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let (controller, dir) = (Controller::start(&[]), Scratch::create());
    dir.write("good/cmp01", "kubernetes: {service: {service: web, container: {web: {image: nginx}}}}");
    dir.write("mixed/cmp01", &fs::read_to_string(dir.join("good/cmp01")).unwrap());
    dir.write("mixed/cmp02", "kubernetes: [");
    let helps = PROGRAMS.into_iter().flat_map(walk).map(|(line, _)| (line + " --help", 0));
    let others = [
        ("granary --version", 0),
        ("granary completions zsh", 0),
        ("granary nodes", 0),
        ("granary token create --node cmp01", 0),
        ("granary mine get * grains.items", 0),
        ("granary pause", 0),
        ("granary pillar good/cmp01", 0),
        ("granary pillar missing", 1),
        ("granary render --grains good", 0),
        ("granary render --grains mixed", 1),
        ("granary misspelt", 2),
        ("granary-agent completions fish", 0),
        ("granary-agent check --grain-file good/cmp01", 0),
        ("granary-agent status", 1),
    ];
    for (line, code) in helps.chain(others.map(|(line, code)| (line.to_owned(), code))) {
        let mut command = command(&line);
        command.current_dir(dir.path()).env("GRANARY_STATE_DIR", controller.state_dir());
        assert_eq!(command.stdout(closed_pipe()).stderr(closed_pipe()).status().unwrap().code(), Some(code), "{line}");
    }
    for mut daemon in doomed_daemons(&dir) {
        assert_eq!(daemon.stderr(closed_pipe()).status().unwrap().code(), Some(1));
    }
}

#[test]
fn rendering_shows_progress_only_on_a_terminal() {
    let dir = Scratch::create();
    dir.write("grains/cmp01", "kubernetes: {service: {service: web, container: {web: {image: nginx}}}}");
    let line = "granary render --grains grains --manifest-dir out";
    let output = command(line).current_dir(dir.path()).run();
    assert_eq!(output.stderr, "");
    output.success();

    let mut terminal = Command::new("script");
    terminal.args(["--quiet", "--return", "--command", &format!("\"$BIN\"/{line}"), "/dev/null"]);
    let screen = terminal.current_dir(dir.path()).env("BIN", binary_dir()).env("TERM", "xterm").run().success();
    assert!(screen.contains("Rendering nodes") && screen.contains("Writing manifests"), "{screen:?}");
    assert!(screen.ends_with("\x1b[2K"), "the bar is not wiped: {screen:?}");
}
