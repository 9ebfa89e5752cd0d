//! What waits for what.

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use granary_pillar::Value;

use super::{
    State, Target,
    sls::{Declaration, REQUISITES},
};

/// The states that go by each ID or name, and those of each SLS.
#[derive(Default)]
struct Index<'a> {
    named: HashMap<String, Vec<usize>>,
    in_sls: HashMap<&'a str, Vec<usize>>,
}

/// Fills in `requires`. These states do nothing special on a `watch`, so as in Salt it is a `require`.
pub fn resolve_requisites(declarations: &[Declaration], states: &mut [State]) {
    let mut index = Index::default();
    for (place, (state, declared)) in states.iter().zip(declarations).enumerate() {
        for name in [&state.id, &state.name] {
            index.named.entry(name.clone()).or_default().push(place);
        }
        index.in_sls.entry(&declared.sls).or_default().push(place);
    }
    for (place, declared) in declarations.iter().enumerate() {
        let Ok(call) = &declared.call else { continue };
        for (key, list) in REQUISITES.into_iter().filter_map(|key| Some((key, call.arguments.get(key)?))) {
            match index.find_all(list, place, states) {
                Ok(found) if key.ends_with("_in") => {
                    found.into_iter().for_each(|other| states[other].requires.push(place))
                }
                Ok(found) => states[place].requires.extend(found),
                Err(fault) => drop(states[place].fault.get_or_insert(format!("`{key}`: {fault}"))),
            }
        }
    }
    for state in states.iter_mut() {
        state.requires.sort_unstable();
        state.requires.dedup();
    }
    if let Err(circle) = sequence(states) {
        let ids: Vec<&str> = circle.iter().chain(&circle[..1]).map(|&place| states[place].id.as_str()).collect();
        let fault = format!("recursive requisite found ({}): remove one of them", ids.join(" requires "));
        states[circle[0]].fault.get_or_insert(fault);
    }
}

impl Index<'_> {
    fn find_all(&self, list: &Value, seeker: usize, states: &[State]) -> anyhow::Result<Vec<usize>> {
        const EXPECTED: &str = "expected a list of `- kubernetes: ID`";
        let mut found = Vec::new();
        for requisite in list.as_list().or((*list == Value::Null).then_some(&[])).context(EXPECTED)? {
            let Some(entries) = requisite.as_map() else {
                found.extend(self.find("id", requisite.as_text().context(EXPECTED)?, seeker, states)?);
                continue;
            };
            for (module, name) in entries {
                found.extend(self.find(module, name.as_text().context(EXPECTED)?, seeker, states)?);
            }
        }
        Ok(found)
    }

    fn find(&self, module: &str, name: &str, seeker: usize, states: &[State]) -> anyhow::Result<Vec<usize>> {
        let candidates = match module.split('.').next() {
            Some("sls") => self.in_sls.get(name),
            Some("id" | "kubernetes") => self.named.get(name),
            _ => bail!("`{module}: {name}` is not supported: only `kubernetes.*` states are, so remove it"),
        };
        let mut found = candidates.cloned().unwrap_or_default();
        // A Service often has the name of the Deployment that it requires.
        found.retain(|&place| place != seeker || states[place].id == name);
        found.retain(|&place| !module.contains('.') || states[place].function == module);
        ensure!(!found.is_empty(), "the requisite `{module}: {name}` was not found: name a state's ID, or its `name`");
        Ok(found)
    }
}

/// Salt's order: that of the file, with requisites brought forward. Fails with states that require each other.
pub fn sequence(states: &[State]) -> Result<Vec<usize>, Vec<usize>> {
    let mut sequence = Vec::with_capacity(states.len());
    let (mut is_entered, mut is_placed) = (vec![false; states.len()], vec![false; states.len()]);
    for first in 0..states.len() {
        let mut path = vec![(first, states[first].requires.iter())];
        while let Some((place, requires)) = path.last_mut().filter(|_| !is_placed[first]) {
            is_entered[*place] = true;
            match requires.find(|&&next| !is_placed[next]) {
                Some(&next) if is_entered[next] => {
                    return Err(path.iter().map(|(place, _)| *place).skip_while(|&place| place != next).collect());
                }
                Some(&next) => path.push((next, states[next].requires.iter())),
                None => {
                    is_placed[*place] = true;
                    sequence.push(*place);
                    path.pop();
                }
            }
        }
    }
    Ok(sequence)
}

/// For each state, those that must end before it starts. Files rely on Salt running one state at a time, so
/// states keep its order if they touch the same object, or if one's object is a foundation of the other's.
pub fn predecessors(states: &[State], sequence: &[usize]) -> Vec<Vec<usize>> {
    #[derive(Default)]
    struct Users {
        writer: Option<usize>,
        readers: Vec<usize>,
    }
    let mut users: HashMap<Target, Users> = HashMap::new();
    let mut predecessors = vec![Vec::new(); states.len()];
    for &place in sequence {
        let earlier = &mut predecessors[place];
        earlier.extend(&states[place].requires);
        for task in &states[place].tasks {
            for foundation in task.foundations() {
                let users = users.entry(foundation).or_default();
                earlier.extend(users.writer);
                users.readers.push(place);
            }
            let users = users.entry(task.target.clone()).or_default();
            earlier.extend(users.writer.replace(place));
            earlier.append(&mut users.readers);
        }
        earlier.retain(|&other| other != place);
    }
    predecessors
}
