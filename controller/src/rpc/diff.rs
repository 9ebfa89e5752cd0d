//! `Admin/Diff`.

use futures::{StreamExt, future::ready, stream};
use granary_pillar::yaml;
use granary_proto::{DiffRequest, DiffResponse};
use granary_render::Rendering;
use tokio::task::block_in_place;
use tonic::Status;

use super::{Answers, Services, invalid};
use crate::{
    diff::compare,
    fleet::{Candidates, Prospect},
    policy,
};

/// Half of what the cluster sink takes, which keeps working meanwhile.
const CONCURRENCY: usize = 8;

pub fn answers(services: &Services, request: &DiffRequest) -> Result<Answers<DiffResponse>, Status> {
    let fleet = &services.fleet;
    let (sinks, instance) = {
        let fleet = fleet.lock();
        (fleet.sinks().clone(), fleet.instance().to_owned())
    };
    let prospects = block_in_place(|| {
        let control = request.pillar.as_deref().map(|text| render(services, text)).transpose()?;
        let policy = request.policy.as_deref().map(policy::parse).transpose().map_err(invalid)?;
        Ok::<_, Status>(fleet.outlook(&Candidates { control, policy }))
    })?;
    let answers = stream::iter(prospects).map(move |(owner, prospect)| {
        let (sinks, instance) = (sinks.clone(), instance.clone());
        async move {
            let mut answer = DiffResponse { owner: owner.to_string(), ..DiffResponse::default() };
            let (manifest, present) = match prospect {
                Prospect::Put(manifest) => (manifest, true),
                Prospect::Remove(manifest) => (manifest, false),
                Prospect::Refuse { key, reason } => return DiffResponse { subject: key, refusal: reason, ..answer },
            };
            answer.subject = manifest.id.to_string();
            match compare(&sinks, &instance, &manifest, present).await {
                Ok([before, after]) => DiffResponse { before, after, ..answer },
                Err(error) => DiffResponse { error: error.to_string(), ..answer },
            }
        }
    });
    let is_news =
        |answer: &DiffResponse| answer.before != answer.after || !answer.refusal.is_empty() || !answer.error.is_empty();
    Ok(answers.buffered(CONCURRENCY).filter(move |answer| ready(is_news(answer))).map(Ok).boxed())
}

fn render(services: &Services, pillar: &str) -> Result<Rendering, Status> {
    let rendering =
        services.renderer.render(&yaml::parse(pillar).map_err(invalid)?, &|target| services.fleet.members(target));
    let faults = Vec::from_iter(rendering.all_faults().map(ToString::to_string));
    if faults.is_empty() {
        Ok(rendering)
    } else {
        Err(invalid(format!("the pillar would be refused:\n{}", faults.join("\n"))))
    }
}
