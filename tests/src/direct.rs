//! Speaking to the controller as a node, without the agent's checks in between.

use std::fs;

use granary_agent::stream::{Link, Publisher, snapshot};
use granary_proto::Report;
use granary_runtime::tls::{self, Credentials, Pin};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::api::RUNTIME;
use crate::wait::PATIENCE;
use crate::{Agent, Controller};

impl Agent {
    /// Stops the agent and publishes any text with its certificate. An error says why the stream ended.
    pub fn publish_unchecked(&mut self, controller: &Controller, facts: &str, grain: &str) -> Result<Report, String> {
        self.process.kill();
        let stored: Value = serde_json::from_slice(&fs::read(self.state_dir().join("identity.json")).unwrap()).unwrap();
        let pin: Pin = stored["identity"]["pin"].as_str().unwrap().parse().unwrap();
        let credentials: Credentials = serde_json::from_value(stored["identity"].clone()).unwrap();

        let sent = snapshot(facts.into(), Some(grain.into()), String::new());
        let mut publisher = Publisher::new(watch::channel(sent.clone()).1).unwrap();
        let mut link = publisher.link();
        RUNTIME.block_on(async {
            let channel = tls::connect(&controller.address().to_string(), pin, Some(&credentials)).await.unwrap();
            let is_answered = |link: &Link| link.report.as_ref().is_some_and(|report| report.digest == sent.digest);
            let answer = async { link.wait_for(is_answered).await.unwrap().report.clone().unwrap() };
            tokio::select! {
                status = publisher.publish(channel) => Err(status.to_string()),
                report = timeout(PATIENCE, answer) => Ok(report.unwrap()),
            }
        })
    }
}
