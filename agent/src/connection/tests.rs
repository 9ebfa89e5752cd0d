use std::{fs, sync::Arc};

use granary_proto::{
    Probe, Report, Snapshot, Welcome, publish_request::Message as Up, publish_response::Message as Down,
};
use rcgen::CertificateSigningRequestParams;
use tempfile::TempDir;

use super::{
    scripted::{Call, Controller, Stream, patiently},
    *,
};
use crate::stream::{Link, snapshot};

struct Agent {
    state: TempDir,
    snapshots: watch::Sender<Arc<Snapshot>>,
    link: watch::Receiver<Link>,
    attempt: watch::Receiver<Attempt>,
}

impl Agent {
    /// Its token is for the last of the controllers.
    fn start(controllers: &[&Controller]) -> Self {
        let state = tempfile::tempdir().unwrap();
        let snapshots = watch::Sender::new(grain("first"));
        let connection = Connection {
            node: "cmp01".into(),
            controllers: watch::channel(controllers.iter().map(|controller| controller.address.clone()).collect()).1,
            token: TokenSource::File(state.path().join("token")),
            identity_file: IdentityFile::open(state.path(), "cmp01").unwrap(),
            publisher: Publisher::new(snapshots.subscribe()).unwrap(),
            attempt: watch::Sender::default(),
            earliest_renewal: Instant::now(),
        };
        let agent =
            Self { state, snapshots, link: connection.publisher.link(), attempt: connection.attempt.subscribe() };
        agent.hand_token(controllers.last().unwrap());
        tokio::spawn(connection.maintain());
        agent
    }

    fn hand_token(&self, controller: &Controller) {
        fs::write(self.state.path().join("token"), controller.token().reveal()).unwrap();
    }
}

fn grain(text: &str) -> Arc<Snapshot> {
    snapshot(String::new(), Some(text.into()), String::new())
}

async fn admit(controller: &mut Controller, certificate_age: u64) -> JoinRequest {
    let Call::Join(join, reply) = controller.next_call().await else { panic!("expected a join") };
    reply.send(controller.issue(&join, certificate_age)).unwrap();
    join
}

async fn welcome(controller: &mut Controller, revision: u64, held: &str) -> Box<Stream> {
    let Call::Publish(mut stream) = controller.next_call().await else { panic!("expected a stream") };
    assert!(matches!(stream.receive().await, Up::Hello(_)));
    stream.send(Down::Welcome(Welcome { revision, digest: grain(held).digest.clone() }));
    stream
}

fn sent(revision: u64, text: &str) -> Up {
    Up::Snapshot(Snapshot { revision, ..Snapshot::clone(&grain(text)) })
}

fn same_key(a: &JoinRequest, b: &JoinRequest) -> bool {
    let key =
        |join: &JoinRequest| CertificateSigningRequestParams::from_der(&join.csr.clone().into()).unwrap().public_key;
    key(a) == key(b)
}

#[tokio::test]
async fn sends_only_the_latest_news_counting_on_from_the_welcome() {
    let mut controller = Controller::start().await;
    let mut agent = Agent::start(&[&controller]);
    admit(&mut controller, 0).await;
    let mut stream = welcome(&mut controller, 41, "from before a restore").await;
    assert_eq!(stream.receive().await, sent(42, "first"));
    stream.end(Status::unavailable("restarting"));

    let mut stream = welcome(&mut controller, 42, "first").await;
    stream.send(Down::Probe(Probe {}));
    assert!(matches!(stream.receive().await, Up::Alive(_)));
    agent.snapshots.send_replace(grain("skipped"));
    agent.snapshots.send_replace(grain("latest"));
    assert_eq!(stream.receive().await, sent(43, "latest"));

    for (revision, up_to_date) in [(42, false), (43, true)] {
        let report = Some(Report { revision, ..Report::default() });
        stream.send(Down::Report(report.clone().unwrap()));
        assert_eq!(patiently(agent.link.wait_for(|link| link.report == report)).await.unwrap().up_to_date, up_to_date);
    }
}

#[tokio::test]
async fn repeats_a_lost_join_with_its_key_and_takes_a_new_key_when_revoked() {
    let mut controller = Controller::start().await;
    let _agent = Agent::start(&[&controller]);
    let Call::Join(lost, _) = controller.next_call().await else { panic!("expected a join") };
    assert!(same_key(&lost, &admit(&mut controller, 0).await));
    welcome(&mut controller, 1, "first").await.end(Status::unavailable("restarting"));
    welcome(&mut controller, 1, "first").await.end(Status::unauthenticated("revoked"));
    assert!(!same_key(&lost, &admit(&mut controller, 0).await));
    welcome(&mut controller, 1, "first").await;
}

#[tokio::test]
async fn renews_past_half_life_and_stores_the_result() {
    let mut controller = Controller::start().await;
    let agent = Agent::start(&[&controller]);
    let join = admit(&mut controller, 6).await;
    let _old = welcome(&mut controller, 1, "first").await;
    let Call::Renew(reply) = controller.next_call().await else { panic!("expected a renewal") };
    let renewed = controller.issue(&join, 0);
    reply.send(renewed.clone()).unwrap();
    welcome(&mut controller, 1, "first").await;
    let stored = IdentityFile::open(agent.state.path(), "cmp01").unwrap();
    assert_eq!(stored.identity().unwrap().credentials.certificate, renewed);
}

#[tokio::test]
async fn says_that_its_certificate_expired_and_rejoins_once_a_token_appears() {
    let mut controller = Controller::start().await;
    let mut agent = Agent::start(&[&controller]);
    admit(&mut controller, 11).await;
    fs::remove_file(agent.state.path().join("token")).unwrap();
    let says_so = |attempt: &Attempt| attempt.failures.iter().any(|failure| failure.contains("certificate expired at"));
    patiently(agent.attempt.wait_for(says_so)).await.unwrap();
    agent.hand_token(&controller);
    admit(&mut controller, 0).await;
    welcome(&mut controller, 1, "first").await;
}

#[tokio::test]
async fn joins_only_the_controller_that_its_token_pins() {
    let (mut other, mut pinned) = (Controller::start().await, Controller::start().await);
    let agent = Agent::start(&[&other, &pinned]);
    admit(&mut pinned, 0).await;
    let stream = welcome(&mut pinned, 1, "first").await;
    assert!(timeout(Duration::ZERO, other.next_call()).await.is_err());

    agent.hand_token(&other);
    stream.end(Status::unavailable("gone for good"));
    admit(&mut other, 0).await;
    assert_eq!(welcome(&mut other, 0, "").await.receive().await, sent(1, "first"));
}
