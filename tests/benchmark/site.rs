//! A controller with a cluster and a whole fleet, on each store.

use std::thread::sleep;
use std::time::{Duration, Instant};

use futures::{StreamExt, future::join_all};
use granary_proto::{Encoding, WatchRequest, mine_client::MineClient};
use granary_runtime::tls;
use granary_tests::{Cluster, Controller, binary, change_times, within};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tonic::transport::Endpoint;

use crate::calls::Calls;
use crate::figures::{Goal, Peer, Samples, Table, progress, size, timed};
use crate::fleet::{Fleet, RUNTIME};
use crate::probe::{self, Probe};
use crate::salt::Salt;
use crate::{Sizes, grains, process};

const COMPOUND: &str = "G@os_family:Debian and G@roles:compute and not cmp0000*";
const WATCHERS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Sqlite,
    Kubernetes,
}

struct Site<'a> {
    probe: Probe,
    fleet: Fleet,
    controller: Controller,
    calls: Calls,
    cluster: Cluster,
    store: Store,
    sizes: &'a Sizes,
    salt: Option<&'a Salt>,
}

pub fn run(table: &mut Table, sizes: &Sizes, store: Store, salt: Option<&Salt>) {
    progress(&format!("{store:?}: three nodes"));
    let mut site = Site::start(sizes, store, salt);
    let small = site.probe.to_file(&site.controller, sizes.edits);
    table.times(&site.row("edit to file, 3 nodes"), &small, site.peer("/edit", Goal::Better(200.0)));
    let one_call = Probe::bare_calls(&site.controller, &site.cluster, &site.calls, sizes.edits / 2);
    let to_api = site.probe.to_api(&site.controller, &site.calls, |done| done < sizes.edits / 2);
    table.times(&site.row("edit to API"), &to_api, Peer("one bare call", Some(one_call.median()), Goal::Within(3.0)));

    let mut count = 2;
    for size in [sizes.fleet() / 10 + 2, sizes.fleet()] {
        progress(&format!("{store:?}: {size} nodes"));
        site.fleet.grow(&site.controller, std::mem::replace(&mut count, size)..size);
        for command in ["nodes", "diff"].into_iter().filter(|_| store == Store::Sqlite) {
            let times = Samples::of(sizes.repeats, || drop(site.cli(&[command])));
            table.note(&format!("granary {command}, {size} nodes"), times.text());
        }
    }
    site.idle(table);
    let large = site.probe.to_file(&site.controller, sizes.edits);
    let work = site.row(&format!("edit to file, {count} nodes"));
    table.times(&work, &large, Peer("3 nodes", Some(small.median()), Goal::Within(1.5)));
    table.times(
        &format!("{work}, p99"),
        &Samples::from_iter([large.p99()]),
        Peer("median", Some(large.median()), Goal::Within(5.0)),
    );
    site.mine(table);
    site.restart(table);
    if store == Store::Sqlite {
        site.watchers(table);
    }
}

/// Edits all over the fleet, and agents that come and go.
pub fn churn(table: &mut Table, sizes: &Sizes) {
    progress("churn");
    let mut site = Site::start(sizes, Store::Sqlite, None);
    site.fleet.grow(&site.controller, 2..sizes.fill);
    let (start, mut edits, mut random) = (Instant::now(), 0, fastrand::Rng::with_seed(1));
    for fifth in 1..=5 {
        while start.elapsed() < sizes.churn * fifth / 5 {
            edits += 1;
            site.fleet.edit(random.usize(..sizes.fill), &format!("churn-{edits}"));
            site.probe.agent.write(&grains::text(0, &format!("churn-{}", edits / 10)));
            if edits % 20 == 0 {
                site.fleet.reconnect(random.usize(..sizes.fill));
            }
            sleep(Duration::from_millis(50));
        }
        site.fleet.wait_until_applied();
        let cost = |id| format!("{}, {} descriptors", size(process::pss(id)), process::descriptors(id));
        let costs =
            format!("controller {}; agent {}", cost(site.controller.process.id()), cost(site.probe.agent.process.id()));
        table.note(&format!("churn, {} s, {edits} edits", start.elapsed().as_secs()), costs);
    }
}

impl<'a> Site<'a> {
    fn start(sizes: &'a Sizes, store: Store, salt: Option<&'a Salt>) -> Self {
        let cluster = Cluster::start();
        if store == Store::Kubernetes {
            cluster.install_granary(&[]);
        }
        let (calls, mut fleet) = (Calls::new(&cluster), Fleet::default());
        calls.add_nodes(sizes.fleet());
        let controller = Controller::start_on(&cluster, &["--store", &format!("{store:?}").to_lowercase()]);
        fleet.grow(&controller, 0..2);
        let probe = Probe::enrol(&controller);
        probe.agent.wait_until_applied();
        Self { probe, fleet, controller, calls, cluster, store, sizes, salt }
    }

    fn cli(&self, args: &[&str]) -> String {
        process::output_of(binary("granary").args(args).arg("--state-dir").arg(self.controller.state_dir()))
    }

    fn row(&self, work: &str) -> String {
        format!("{:?}: {work}", self.store)
    }

    fn peer(&self, figure: &str, goal: Goal) -> Peer<'static> {
        Peer("Salt", self.salt.map(|salt| salt.figure(figure)), goal)
    }

    /// Also lets the API server come to rest after the fill.
    fn idle(&self, table: &mut Table) {
        let agent = self.probe.agent.process.id();
        let before = process::wake_ups(agent);
        sleep(self.sizes.idle);
        if self.store == Store::Sqlite {
            table.note(
                &format!("idle agent, wake-ups in {:?}", self.sizes.idle),
                (process::wake_ups(agent) - before).to_string(),
            );
            table.bytes("idle agent, PSS", process::pss(agent), self.peer("/minion_pss", Goal::Better(10.0)));
        }
    }

    fn mine(&self, table: &mut Table) {
        let queries: [(_, &[&str], _); 2] = [
            ("items", &["*", "grains.items"], 30.0),
            ("compound", &["-C", COMPOUND, "grains.get", "site:rack"], 100.0),
        ];
        for (name, query, goal) in queries {
            let get = || self.cli(&[&["mine", "get", "-o", "json"], query].concat());
            let mut answer: Value = serde_json::from_str(&get()).unwrap();
            answer.as_object_mut().unwrap().remove(probe::NAME);
            if let Some(theirs) = self.salt.map(|salt| salt.answer(&format!("mine-{name}.json"))) {
                let without_id = |answer: &Value| {
                    let mut answer = answer.clone();
                    answer
                        .as_object_mut()
                        .unwrap()
                        .values_mut()
                        .filter_map(Value::as_object_mut)
                        .for_each(|grains| drop(grains.remove("id")));
                    answer
                };
                assert!(without_id(&answer) == without_id(&theirs), "Salt answers {query:?} otherwise");
            }
            let times = Samples::of(self.sizes.repeats, || drop(get()));
            table.times(
                &self.row(&format!("mine get, {name}")),
                &times,
                self.peer(&format!("/mine_{name}"), Goal::Better(goal)),
            );
        }
        table.bytes(
            &self.row("controller, PSS"),
            process::pss(self.controller.process.id()),
            self.peer("/master_pss", Goal::Better(8.0)),
        );
    }

    fn restart(&mut self, table: &mut Table) {
        let state = |site: &Self| {
            let writes =
                site.cluster.writes_by("granary").into_iter().filter(|write| write.resource != "leases").count();
            (
                writes + site.cluster.events_by("granary"),
                site.fleet.revisions(),
                change_times(&site.controller.manifest_dir()),
            )
        };
        self.probe.agent.wait_until_applied();
        let before = state(self);
        let seconds = timed(|| {
            self.controller.process.terminate();
            self.fleet.wait_until_cut_off();
            self.controller.process.restart();
            self.fleet.wait_until_applied();
        });
        assert!(state(self) == before, "the restart wrote to the API, touched a file or had a grain sent again");
        let peer = self.peer(&format!("/cold/{}", self.sizes.fleet()), Goal::Better(3.0));
        table.times(&self.row("restart, until all are in sync"), &Samples::from_iter([seconds]), peer);
        within(Duration::from_secs(60), "the probe is back", || self.probe.agent.status(&["--wait"]).result());
    }

    fn watchers(&self, table: &mut Table) {
        let watch = async |_| {
            let socket = tokio::net::UnixStream::connect(self.controller.state_dir().join("admin.sock")).await.unwrap();
            let channel =
                tls::channel_over(TokioIo::new(socket), Endpoint::from_static("http://granary")).await.unwrap();
            let (function, arguments) = ("grains.get".into(), vec!["kubernetes:service:container:main:tag".into()]);
            let request = WatchRequest {
                target: "*".into(),
                function,
                arguments,
                encoding: Encoding::Json.into(),
                ..Default::default()
            };
            let mut changes = MineClient::new(channel).watch(request).await.unwrap().into_inner();
            while !changes.next().await.unwrap().unwrap().synced {}
            changes
        };
        let mut watchers = Vec::new();
        let seconds = timed(|| watchers = RUNTIME.block_on(join_all((0..WATCHERS).map(watch))));
        table
            .note(&format!("Mine/Watch, {WATCHERS} watchers, until all have the fleet"), crate::figures::time(seconds));
        let mut round = 0;
        let times = Samples::of(self.sizes.repeats * 4, || {
            round += 1;
            self.fleet.edit(round, "watched");
            for change in RUNTIME.block_on(join_all(watchers.iter_mut().map(StreamExt::next))) {
                assert_eq!(change.unwrap().unwrap().encoded[0].node, grains::name(round));
            }
        });
        table.note(&format!("Mine/Watch, an edit to all {WATCHERS}"), times.text());
    }
}
