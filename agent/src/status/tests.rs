use std::time::Duration;

use granary_proto::{Report, ServiceState};
use granary_runtime::files::bind_private_socket;
use tokio::sync::{mpsc, watch};

use super::{
    client::{Goal, fetch},
    server::Observer,
    *,
};
use crate::stream::snapshot;

fn reading(grain: &str, problem: &str) -> Reading {
    Reading { snapshot: snapshot(String::new(), Some(grain.into()), problem.into()), unfinished: false }
}

fn reported(reading: &Reading, states: &[ServiceState]) -> Link {
    let service = |&state| ServiceReport {
        key: "local".into(),
        name: "libvirt-cmp01".into(),
        state: state as i32,
        reasons: Vec::from_iter((state == ServiceState::Refused).then(|| "bad port\nuse \x1b[1m80".into())),
        ..ServiceReport::default()
    };
    let services = states.iter().map(service).collect();
    let report = Report {
        warnings: Vec::new(),
        files_only: false,
        directories: Vec::new(),
        revision: 7,
        digest: reading.snapshot.digest.clone(),
        problems: Vec::new(),
        services,
    };
    Link { connected: true, report: Some(report), up_to_date: true }
}

fn status(reading: &Reading, link: &Link) -> Status {
    Status::new("cmp01", reading, link, &Attempt { controller: "ctl:7465".into(), failures: Vec::new() })
}

#[test]
fn the_node_is_applied_only_when_every_declared_service_is() {
    use ServiceState::*;
    let current = reading("a", "");
    for (services, expected) in [
        (&[][..], State::Applied),
        (&[Applied, Removing], State::Applied),
        (&[Applied, Pending], State::Pending),
        (&[Held], State::Pending),
        (&[Unspecified], State::Pending),
        (&[Pending, Refused], State::Refused),
    ] {
        assert_eq!(status(&current, &reported(&current, services)).state, expected, "{services:?}");
    }
}

#[test]
fn a_stale_report_neither_passes_nor_fails() {
    let current = reading("a", "");
    for verdict in [ServiceState::Applied, ServiceState::Refused] {
        let link = reported(&current, &[verdict]);
        assert_eq!(status(&reading("b", ""), &link).state, State::Pending);
        assert_eq!(status(&current, &Link { connected: false, ..link.clone() }).state, State::Pending);
        assert_eq!(status(&current, &Link { up_to_date: false, ..link }).state, State::Pending);
    }
}

#[test]
fn a_problem_fails_even_offline_but_an_unfinished_write_waits() {
    let broken = reading("a", "line 3");
    assert_eq!(status(&broken, &Link::default()).state, State::Invalid);
    assert_eq!(status(&broken, &reported(&broken, &[ServiceState::Applied])).state, State::Invalid);
    assert_eq!(status(&Reading { unfinished: true, ..broken }, &Link::default()).state, State::Pending);
}

#[test]
fn warnings_about_the_node_are_printed_and_stop_nothing() {
    let reading = reading("kubernetes: {}", "");
    let mut link = reported(&reading, &[ServiceState::Applied]);
    link.report.as_mut().unwrap().warnings.push("no such Node".into());
    let status = status(&reading, &link);
    assert_eq!(status.state, State::Applied);
    assert!(status.to_text().contains("\nwarning: no such Node\n"));
}

#[test]
fn reasons_are_printed_whole_and_harmless() {
    let current = reading("a", "");
    assert_eq!(
        status(&current, &reported(&current, &[ServiceState::Refused])).to_text(),
        "cmp01: refused, connected to ctl:7465\n\n\
         SERVICE   WORKLOAD        STATE     READY\n\
         local     libvirt-cmp01   refused   -\n\n\
         local: bad port\n  use \\u{1b}[1m80\n"
    );
}

#[tokio::test]
async fn waiting_outlasts_a_start_and_is_about_the_content_on_disk() {
    let dir = tempfile::tempdir().unwrap();
    let patience = Duration::from_secs(20);
    let absent = fetch(dir.path(), Goal::Any, patience).await.unwrap_err();
    assert!(absent.to_string().contains("no agent is running"));

    let (old, new) = (reading("old", ""), reading("new", ""));
    let agent = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        let link = watch::Sender::new(reported(&old, &[ServiceState::Applied]));
        let (readings, attempt) = (watch::Sender::new(old), watch::Sender::default());
        let (reread, mut requests) = mpsc::channel(1);
        let observer = Observer {
            node: "cmp01".into(),
            reading: readings.subscribe(),
            link: link.subscribe(),
            attempt: attempt.subscribe(),
            reread,
        };
        tokio::spawn(observer.serve(bind_private_socket(&socket_path(dir.path())).unwrap()));
        let done = requests.recv().await.unwrap();
        readings.send_replace(new.clone());
        done.send(()).unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        link.send_replace(reported(&new, &[ServiceState::Refused]));
        (link, readings, attempt)
    };
    let (status, _senders) = tokio::join!(fetch(dir.path(), Goal::Verdict, patience), agent);
    assert_eq!(status.unwrap().state, State::Refused);
}
