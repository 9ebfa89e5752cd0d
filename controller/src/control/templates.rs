//! A ConfigMap's files from its formulas' templates, and when the mine makes them worth rendering again.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use granary_pillar::{
    Deadline, Map, NodeName, Target, TargetType, Value,
    jinja::{Mine, Scope, Templates},
    mine::Function,
};
use granary_render::{ConfigFiles, Formulas};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Member, Members, pillar::support_key};

/// A change rolls every workload that uses the ConfigMap, and nodes must not be able to keep them rolling.
/// The rest doubles for as long as changes keep coming.
const REST_AFTER_CHANGE: Duration = Duration::from_secs(10);
const LONGEST_REST: Duration = Duration::from_secs(320);
/// Keeps a busy fleet from having the templates rendered all the time.
const REST_AFTER_LOOK: Duration = Duration::from_millis(250);

type Outcome = Result<ConfigFiles, String>;

pub fn render(templates: &Templates, parts: &Value, formulas: &Formulas, members: Members) -> Outcome {
    let left_out = Arc::<Mutex<BTreeSet<NodeName>>>::default();
    let scope = Scope {
        pillar: formulas.pillar.clone(),
        grains: formulas.grains.cloned().unwrap_or_else(|| Map::new().into()),
        mine: formulas.mine_nodes.as_ref().map(|target| mine(members(target), left_out.clone())),
        ..Scope::default()
    };
    let mut rendered = ConfigFiles::default();
    for formula in formulas.pillar.as_map().into_iter().flat_map(Map::keys) {
        if parts.at(&support_key(formula)).and_then(Value::as_bool) == Some(true) {
            rendered.files.extend(templates.config_files(formula, &scope).map_err(|error| error.to_string())?);
        }
    }
    if rendered.files.is_empty() {
        rendered
            .warnings
            .push(format!("its formulas give no files; set `{}` in the controller's pillar", support_key("FORMULA")));
    }
    let left_out = left_out.lock();
    rendered
        .warnings
        .extend(left_out.iter().map(|node| format!("{node} is left out: its answer holds control characters")));
    Ok(rendered)
}

fn mine(members: Vec<Member>, left_out: Arc<Mutex<BTreeSet<NodeName>>>) -> Arc<Mine> {
    Arc::new(move |target, call, target_type| {
        let target = target_type.parse::<TargetType>().and_then(|target_type| Target::parse(target, target_type));
        let target = target.map_err(|error| error.to_string())?;
        let words = Vec::from_iter(call.split_whitespace());
        let (name, arguments) = words.split_first().unwrap_or((&"", &[]));
        let function = Function::parse(name, arguments).map_err(|error| error.to_string())?;
        let (mut answers, deadline) = (Map::new(), Deadline::start());
        for Member { node, grains } in &members {
            let grains = (**grains).as_ref();
            if !target.try_matches(&node.name, grains, deadline).map_err(|error| error.to_string())? {
                continue;
            }
            // As in Salt's mine, `test.ping` stays true, or each failover would empty the answer.
            // A line break would let a node write lines of its own into the file.
            match function.call(grains, true) {
                answer if has_control_characters(&answer) => _ = left_out.lock().insert(node.name.clone()),
                answer => _ = answers.insert(node.name.as_str().into(), answer.into_owned()),
            }
        }
        Ok(answers.into())
    })
}

fn has_control_characters(value: &Value) -> bool {
    let is_in = |text: &str| text.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'));
    value.as_text().is_some_and(is_in)
        || value.as_list().into_iter().flatten().any(has_control_characters)
        || value.as_map().into_iter().flatten().any(|(key, value)| is_in(key) || has_control_characters(value))
}

/// What each ConfigMap's templates last gave. It holds for one version of the pillar.
#[derive(Default)]
pub struct Memory {
    config_maps: HashMap<String, Remembered>,
    /// The targets that volumes were placed by, and the nodes that they matched.
    placements: Vec<(Target, BTreeSet<NodeName>)>,
    is_misplaced: bool,
}

struct Remembered {
    outcome: Outcome,
    mine_nodes: Option<Target>,
    /// Whether a template or one of those nodes may have changed since.
    is_stale: bool,
    rests_until: Instant,
    /// When it last changed, and how long it rested then.
    last_change: Option<(Instant, Duration)>,
}

impl Memory {
    pub fn recall(&mut self, key: &str, mine_nodes: Option<&Target>, render: impl FnOnce() -> Outcome) -> Outcome {
        let known = self.config_maps.get(key);
        if let Some(known) = known.filter(|known| !known.is_stale || known.rests_until > Instant::now()) {
            return known.outcome.clone();
        }
        let outcome = render();
        let (mut rest, mut last_change) = (REST_AFTER_LOOK, known.and_then(|known| known.last_change));
        if known.is_some_and(|known| known.outcome != outcome) {
            let unsettled = last_change.filter(|(at, rest)| at.elapsed() < *rest * 2);
            rest = unsettled.map_or(REST_AFTER_CHANGE, |(_, rest)| (rest * 2).min(LONGEST_REST));
            last_change = Some((Instant::now(), rest));
        }
        let (mine_nodes, rests_until) = (mine_nodes.cloned(), Instant::now() + rest);
        self.config_maps.insert(
            key.to_owned(),
            Remembered { outcome: outcome.clone(), mine_nodes, is_stale: false, rests_until, last_change },
        );
        outcome
    }

    pub fn start_rendering(&mut self) {
        (self.placements, self.is_misplaced) = (Vec::new(), false);
    }

    pub fn note_placement(&mut self, target: &Target, nodes: &[granary_render::Node]) {
        self.placements.push((target.clone(), nodes.iter().map(|node| node.name.clone()).collect()));
    }

    pub fn note_change(&mut self, node: &NodeName, is_member: bool) {
        let is_news = |(target, matched): &(Target, BTreeSet<NodeName>)| {
            (is_member && target.matches(node, &Value::Null)) != matched.contains(node)
        };
        self.is_misplaced |= self.placements.iter().any(is_news);
        for known in self.config_maps.values_mut() {
            known.is_stale |= known.mine_nodes.as_ref().is_some_and(|target| target.matches(node, &Value::Null));
        }
    }

    /// What follows the mine keeps its rest, since the watcher's rescans come this way too.
    pub fn note_template_change(&mut self) {
        self.config_maps.retain(|_, known| known.mine_nodes.is_some());
        self.config_maps.values_mut().for_each(|known| known.is_stale = true);
    }

    /// When rendering again may give something new.
    pub fn due_at(&self) -> Option<Instant> {
        self.config_maps
            .values()
            .filter(|known| known.is_stale)
            .map(|known| known.rests_until)
            .chain(self.is_misplaced.then(Instant::now))
            .min()
    }
}
