//! Keeping the fleet's control declaration equal to the pillar, the templates and the nodes that it draws on.

use std::{cell::RefCell, collections::HashMap, path::PathBuf, sync::Arc};

use granary_pillar::{NodeName, Pillar, Target, Value};
use granary_render::Rendering;
use granary_runtime::watch::Watcher;
use tokio::{
    sync::oneshot,
    task::block_in_place,
    time::{Instant, sleep_until},
};
use tracing::{error, info, warn};

use super::{Renderer, load, templates::Memory};
use crate::{
    fleet::{NodeKey, SharedFleet},
    reload::Reloaded,
};

pub struct Source {
    pillar: Reloaded<Value>,
    templates: Watcher,
    renderer: Arc<Renderer>,
}

impl Source {
    pub fn new(path: PathBuf, node: Option<NodeName>, renderer: Arc<Renderer>) -> anyhow::Result<Self> {
        let pillar = Reloaded::new(Pillar::sources(&path), move || load(&path, node.as_ref()))?;
        Ok(Self { pillar, templates: Watcher::new(&renderer.roots)?, renderer })
    }

    /// Whether the pillar can be read.
    pub fn check(&self) -> anyhow::Result<()> {
        self.pillar.load().map(drop)
    }

    /// Drops `started` once the fleet has heard how the pillar stands.
    pub async fn follow(mut self, fleet: SharedFleet, started: oneshot::Sender<()>) {
        let mut started = Some(started);
        let changes = fleet.lock().subscribe();
        let (mut parts, mut memory, mut declared) = (None, Memory::default(), None);
        // The spelling of the nodes that were drawn on, for when they are forgotten.
        let mut seen = HashMap::<NodeKey, NodeName>::new();
        let mut draws_on_nodes = false;
        loop {
            let due_at = memory.due_at();
            tokio::select! {
                loaded = self.pillar.next() => (parts, memory) = (Some(loaded), Memory::default()),
                () = self.templates.changed(), if !self.renderer.roots.is_empty() => memory.note_template_change(),
                () = sleep_until(due_at.unwrap_or_else(Instant::now)), if due_at.is_some() => {}
                nodes = changes.next(), if draws_on_nodes => {
                    let fleet = fleet.lock();
                    for key in nodes {
                        let node = fleet.node_by_key(&key).filter(|node| node.published().is_some());
                        if let Some(name) = node.map(|node| node.name()).or(seen.get(&key)) {
                            memory.note_change(name, node.is_some());
                        }
                    }
                    continue;
                }
            }
            let Some(parts) = &parts else { continue };
            let drawn = RefCell::new((&mut draws_on_nodes, &mut seen));
            let members = |target: &Target| {
                let (members, (draws_on_nodes, seen)) = (fleet.members(target), &mut *drawn.borrow_mut());
                **draws_on_nodes = true;
                seen.extend(members.iter().map(|member| (member.node.name.key().into(), member.node.name.clone())));
                members
            };
            let render = |parts| block_in_place(|| self.renderer.render_with(parts, &members, &mut memory));
            let rendering = parts.as_ref().map(render).map_err(String::clone);
            if declared.as_ref() != Some(&rendering) {
                log(&rendering);
                fleet.lock().declare_control(rendering.clone());
                declared = Some(rendering);
            }
            drop(started.take());
        }
    }
}

fn log(loaded: &Result<Rendering, String>) {
    let rendering = match loaded {
        Ok(rendering) => rendering,
        Err(fault) => return error!("the control pillar keeps its last good state: {fault}"),
    };
    rendering.all_faults().for_each(|fault| error!("refused in the control pillar: {fault}"));
    rendering.all_warnings().for_each(|warning| warn!("{warning}"));
    info!(definitions = rendering.units.len(), "read the control pillar");
}
