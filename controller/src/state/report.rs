//! The results of a run, in Salt's shape.

use granary_runtime::output::printable;
use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{State, Target};

#[derive(Clone, Serialize)]
pub struct Outcome {
    /// `None` if a test found something to change.
    pub result: Option<bool>,
    pub changes: Value,
    pub comment: String,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    #[serde(skip)]
    function: String,
    #[serde(flatten)]
    outcome: Outcome,
}

/// Each state's outcome by its ID.
pub struct Report(IndexMap<String, Entry>);

impl Outcome {
    pub fn unchanged(comment: impl Into<String>) -> Self {
        Self { result: Some(true), changes: json!({}), comment: comment.into() }
    }

    pub fn failed(comment: impl Into<String>) -> Self {
        Self { result: Some(false), ..Self::unchanged(comment) }
    }

    pub fn has_failed(&self) -> bool {
        self.result == Some(false)
    }

    fn has_changes(&self) -> bool {
        self.changes != json!({})
    }

    /// The outcome of a state from those of its objects, of which only the last can have failed.
    pub(super) fn joined(mut parts: Vec<(&Target, Self)>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0).1;
        }
        let comments: Vec<_> = parts.iter().map(|(target, part)| format!("{target}: {}", part.comment)).collect();
        let result =
            parts.iter().map(|(_, part)| part.result).rfind(|&result| result != Some(true)).unwrap_or(Some(true));
        parts.retain(|(_, part)| part.has_changes());
        let changes = parts.into_iter().map(|(target, part)| (target.to_string(), part.changes)).collect();
        Self { result, changes, comment: comments.join("\n") }
    }
}

/// The report of a run that must not start, if any state has a fault.
pub fn refusal(states: &[State]) -> Option<Report> {
    let first = states.iter().find(|state| state.fault.is_some())?;
    let comment = |state: &State| state.fault.clone().unwrap_or_else(|| format!("Not run: `{}` is refused", first.id));
    Some(Report::new(states.iter().map(|state| (state, Outcome::failed(comment(state))))))
}

impl Report {
    pub(super) fn new<'a>(outcomes: impl Iterator<Item = (&'a State, Outcome)>) -> Self {
        let entry =
            |state: &State, outcome| Entry { name: state.name.clone(), function: state.function.clone(), outcome };
        Self(outcomes.map(|(state, outcome)| (state.id.clone(), entry(state, outcome))).collect())
    }

    pub fn has_failures(&self) -> bool {
        self.count(Outcome::has_failed) > 0
    }

    fn count(&self, test: impl Fn(&Outcome) -> bool) -> usize {
        self.0.values().filter(|entry| test(&entry.outcome)).count()
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for (id, Entry { name, function, outcome }) in &self.0 {
            let result = outcome.result.map_or("None", |success| if success { "True" } else { "False" });
            let changes = outcome.has_changes().then(|| serde_saphyr::to_string(&outcome.changes).ok()).flatten();
            let changes = format!("\n{}", changes.unwrap_or_default());
            text += "----------\n";
            let fields: [(&str, &str); 6] = [
                ("ID", id),
                ("Function", function),
                ("Name", name),
                ("Result", result),
                ("Comment", &outcome.comment),
                ("Changes", &changes),
            ];
            for (label, value) in fields {
                let lines: Vec<_> = value.lines().map(printable).collect();
                text += format!("{label:>12}: {}", lines.join(&format!("\n{:14}", ""))).replace(" \n", "\n").trim_end();
                text += "\n";
            }
        }
        let (total, failed, changed) =
            (self.0.len(), self.count(Outcome::has_failed), self.count(Outcome::has_changes));
        let changed = match self.count(|outcome| outcome.result.is_none()) {
            0 => format!("changed={changed}"),
            pending => format!("would change={pending}"),
        };
        text + &format!(
            "\nSummary\n------------\nSucceeded: {} ({changed})\nFailed:    {failed}\n------------\nTotal states run: {total}\n",
            total - failed
        )
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(&self.0)
    }
}
