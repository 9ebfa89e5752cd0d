//! A cursor over a [`Value`] that knows its key path and reports faults as it goes.
//!
//! A method that returns `None` for a bad value has already reported it. Callers carry on with a
//! default so that all faults are found in one pass; what they return is then thrown away.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::ops::RangeInclusive;

use granary_pillar::{Map, Value};

use crate::fault::{Fault, Printable, Report};
use crate::syntax::Syntax;

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// A value and its place. It displays as its key path, which is only worked out for a fault.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub value: &'a Value,
    parent: Option<&'a Field<'a>>,
    step: Step<'a>,
    report: &'a Report,
}

impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(parent) = self.parent {
            write!(f, "{parent}:")?;
        }
        match self.step {
            Step::Key(key) => Printable(key).fmt(f),
            Step::Index(index) => index.fmt(f),
        }
    }
}

impl<'a> Field<'a> {
    pub fn root(key: &'a str, value: &'a Value, report: &'a Report) -> Self {
        Self { value, parent: None, step: Step::Key(key), report }
    }

    /// The same place, with its faults kept apart.
    pub fn reporting_to(self, report: &'a Report) -> Self {
        Self { report, ..self }
    }

    fn child(&'a self, step: Step<'a>, value: &'a Value) -> Self {
        Self { value, parent: Some(self), step, report: self.report }
    }

    fn fault(&self, message: impl Display) -> Fault {
        Fault { path: self.to_string(), message: message.to_string() }
    }

    pub fn refuse(&self, message: impl Display) {
        self.report.faults.push(|| self.fault(message));
    }

    /// Refuses in the policy's name.
    pub fn deny(&self, message: impl FnOnce() -> String) {
        self.report.denials.push(|| self.fault(message()));
    }

    /// Whether nothing in this definition has been refused so far.
    pub fn is_sound(&self) -> bool {
        self.report.faults.is_empty()
    }

    pub fn warn(&self, message: impl Display) {
        self.report.warnings.push(|| self.fault(message));
    }

    pub fn take_warnings(&self, from: Report) {
        from.warnings.into_vec().into_iter().for_each(|warning| self.report.warnings.push(|| warning));
    }

    fn expecting<T>(&self, wanted: &str, found: Option<T>) -> Option<T> {
        if found.is_none() {
            self.refuse(format_args!("expected {wanted}, found {}", self.value.kind_name()));
        }
        found
    }

    /// Any scalar, as it was spelled.
    pub fn text(self) -> Option<&'a str> {
        self.expecting("text", self.value.as_text())
    }

    /// Text that follows `syntax`.
    pub fn matching(self, syntax: &Syntax) -> Option<&'a str> {
        self.text().filter(|text| self.check(text, syntax))
    }

    /// Refuses `text`, which is this field's key or was derived from it, unless it follows `syntax`.
    pub fn check(&self, text: &str, syntax: &Syntax) -> bool {
        let valid = (syntax.accepts)(text);
        if !valid {
            self.refuse(format_args!("must be {}", syntax.description));
        }
        valid
    }

    /// Like [`Field::matching`], for text that goes straight into an object.
    pub fn string(self, syntax: &Syntax) -> Option<String> {
        self.matching(syntax).map(str::to_owned)
    }

    /// Whether this is a list or a map with nothing in it.
    pub fn is_empty(&self) -> bool {
        self.value.as_list().is_some_and(<[Value]>::is_empty) || self.value.as_map().is_some_and(Map::is_empty)
    }

    /// What was built from this field, unless it could not be serialised.
    pub fn sealed<T>(&self, built: serde_json::Result<T>) -> Option<T> {
        built.inspect_err(|error| self.refuse(format_args!("cannot be written as JSON: {error}"))).ok()
    }

    pub fn boolean(self) -> Option<bool> {
        self.expecting("true or false, without quotes", self.value.as_bool())
    }

    /// A whole number, quoted or not.
    pub fn integer(self, range: RangeInclusive<i32>) -> Option<i32> {
        let number = self.value.as_int().or_else(|| self.value.as_text()?.parse().ok());
        let number = number.and_then(|n| i32::try_from(n).ok()).filter(|n| range.contains(n));
        if number.is_none() {
            let (min, max) = range.into_inner();
            self.refuse(format_args!("must be a whole number from {min} to {max}"));
        }
        number
    }

    /// One of `choices`, in any spelling of it.
    pub fn one_of(self, choices: &[&'static str]) -> Option<&'static str> {
        let text = self.text()?;
        let choice = choices.iter().copied().find(|choice| letters(choice).eq(letters(text)));
        if choice.is_none() {
            self.refuse(format_args!("must be one of: {}", choices.join(", ")));
        }
        choice
    }

    /// Reads each item of a list.
    pub fn list<T>(self, mut read: impl FnMut(Field<'_>) -> Option<T>) -> Vec<T> {
        let items = self.expecting("a list", self.value.as_list()).into_iter().flatten();
        items.enumerate().filter_map(|(i, item)| read(self.child(Step::Index(i), item))).collect()
    }

    /// Reads each item of a list, or a lone value as if it were a list of one.
    pub fn one_or_more<T>(self, mut read: impl FnMut(Field<'_>) -> Option<T>) -> Vec<T> {
        if self.value.as_list().is_some() { self.list(read) } else { Vec::from_iter(read(self)) }
    }

    /// Reads each item of a list, or each value of a map whose keys are only there to merge classes by.
    pub fn members<T>(self, mut read: impl FnMut(Field<'_>) -> Option<T>) -> Vec<T> {
        if self.value.as_list().is_some() { self.list(read) } else { self.entries(|_, field| read(field)) }
    }

    /// Reads each entry of a map whose keys the user chooses.
    pub fn entries<T>(self, mut read: impl FnMut(&str, Field<'_>) -> Option<T>) -> Vec<T> {
        let entries = self.expecting("a map", self.value.as_map()).into_iter().flatten();
        entries.filter_map(|(key, value)| read(key, self.child(Step::Key(key), value))).collect()
    }

    /// Reads a map with fixed keys, and refuses those that `read` did not ask for.
    ///
    /// So `read` must ask for all of its keys before it returns early.
    pub fn table<T>(self, read: impl FnOnce(&mut Table<'_>) -> Option<T>) -> Option<T> {
        let map = self.expecting("a map", self.value.as_map())?;
        let mut table = Table { field: &self, map, known: Vec::new(), found: 0 };
        let result = read(&mut table);
        table.refuse_unknown_keys();
        result
    }
}

/// A map with fixed keys. `a|b` names a key with two spellings, the preferred one first.
pub(crate) struct Table<'a> {
    pub field: &'a Field<'a>,
    map: &'a Map,
    known: Vec<&'a str>,
    found: usize,
}

impl<'a> Table<'a> {
    /// The key's value, even if that is null.
    pub fn nullable(&mut self, spellings: &'static str) -> Option<Field<'a>> {
        let mut first: Option<(&str, Field<'a>)> = None;
        for key in spellings.split('|') {
            self.known.push(key);
            let Some(value) = self.map.get(key) else { continue };
            self.found += 1;
            let field = self.field.child(Step::Key(key), value);
            match first {
                None => first = Some((key, field)),
                Some((_, earlier)) if earlier.value == value || *value == Value::Null => {}
                Some((_, earlier)) if *earlier.value == Value::Null => first = Some((key, field)),
                Some((earlier, _)) => {
                    field.refuse(format_args!("is the same setting as `{earlier}`; keep one"));
                }
            }
        }
        first.map(|(_, field)| field)
    }

    /// The key's value. Null counts as left out, which is how a pillar unsets what a class has set.
    pub fn get(&mut self, spellings: &'static str) -> Option<Field<'a>> {
        self.nullable(spellings).filter(|field| *field.value != Value::Null)
    }

    pub fn require(&mut self, spellings: &'static str) -> Option<Field<'a>> {
        let field = self.get(spellings);
        if field.is_none() {
            let key = spellings.split('|').next().unwrap_or(spellings);
            self.field.child(Step::Key(key), &Value::Null).refuse("is required");
        }
        field
    }

    /// A boolean that is false when left out.
    pub fn flag(&mut self, spellings: &'static str) -> bool {
        self.get(spellings).and_then(Field::boolean).unwrap_or(false)
    }

    /// A boolean that is true when left out.
    pub fn unless_off(&mut self, spellings: &'static str) -> bool {
        self.get(spellings).and_then(Field::boolean).unwrap_or(true)
    }

    /// Text that follows `syntax`, or may be left out.
    pub fn string(&mut self, spellings: &'static str, syntax: &Syntax) -> Option<String> {
        self.get(spellings)?.string(syntax)
    }

    /// A whole number that may be left out.
    pub fn integer(&mut self, spellings: &'static str, range: RangeInclusive<i32>) -> Option<i32> {
        self.get(spellings)?.integer(range)
    }

    /// Warns of those of `keys` that have not been asked for: they are no typos, but do nothing in `place`.
    pub fn without_effect(&mut self, keys: &'static str, place: impl Display) {
        for key in keys.split('|') {
            if self.map.contains_key(key)
                && !self.known.contains(&key)
                && let Some(field) = self.get(key)
            {
                field.warn(format_args!("has no effect {place}"));
            }
        }
    }

    /// Refuses those of `keys` that are there, by name.
    pub fn forbid(&mut self, keys: &'static str, reason: &str) {
        for key in keys.split('|') {
            if self.map.contains_key(key) && !self.known.contains(&key) {
                self.nullable(key).inspect(|field| field.refuse(reason));
            }
        }
    }

    /// The value under a key that the user has chosen elsewhere.
    pub fn chosen(&mut self, key: &str) -> Option<Field<'a>> {
        let (key, value) = self.map.get_key_value(key)?;
        if !self.known.contains(&key.as_str()) {
            self.known.push(key);
            self.found += 1;
        }
        Some(self.field.child(Step::Key(key), value))
    }

    /// A list that is empty when left out.
    pub fn list<T>(&mut self, spellings: &'static str, read: impl FnMut(Field<'_>) -> Option<T>) -> Vec<T> {
        self.get(spellings).map(|field| field.list(read)).unwrap_or_default()
    }

    /// Accepts whatever keys are left, when an earlier fault makes it unclear which are valid.
    pub fn skip_rest(&mut self) {
        self.found = self.map.len();
    }

    /// Accepts the keys that are left, except those that look like typos of known ones.
    pub fn refuse_typos_only(&mut self) {
        for (key, value) in self.unknown_keys() {
            if let Some(known) = closest(key, &self.known) {
                self.field.child(Step::Key(key), value).refuse(format_args!("unknown key; did you mean `{known}`?"));
            }
        }
        self.skip_rest();
    }

    /// For a map that holds a secret. YAML reads the end of `{value: pass,word}` as a key, which must not be shown.
    pub fn conceal_stray_text(&mut self) {
        if self.unknown_keys().any(|(_, value)| *value == Value::Null) {
            self.field.refuse("has an unknown key without a value; quote a value that holds a comma");
            self.skip_rest();
        }
    }

    /// The entries that have not been asked for so far.
    fn unknown_keys(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let entries = self.map.iter().map(|(key, value)| (key.as_str(), value));
        entries.filter(|(key, _)| !self.known.contains(key))
    }

    fn refuse_unknown_keys(&self) {
        if self.found >= self.map.len() {
            return;
        }
        for (key, value) in self.unknown_keys() {
            let field = self.field.child(Step::Key(key), value);
            field.report.faults.push(|| match closest(key, &self.known) {
                Some(known) => field.fault(format_args!("unknown key; did you mean `{known}`?")),
                None => field.fault(format_args!("unknown key; use {}", self.known.join(", "))),
            });
        }
    }
}

/// Refuses the second use of something that must be unique.
pub(crate) struct Unique<T>(HashSet<T>);

impl<T: Eq + Hash> Unique<T> {
    pub fn new() -> Self {
        Self(HashSet::new())
    }

    pub fn claim(&mut self, field: &Field<'_>, what: &str, value: T) {
        if !self.0.insert(value) {
            field.refuse(format_args!("an earlier entry has the same {what}; change or remove one"));
        }
    }
}

/// What `hostPath` and `host_path` have in common.
pub(crate) fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| *c != '_').map(|c| c.to_ascii_lowercase())
}

/// The known key that `key` is most likely a typo of.
fn closest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    // No known key comes near this length, and comparing is quadratic.
    let key: String = letters(key).take(64).collect();
    let distance = |known: &str| strsim::osa_distance(&key, &letters(known).collect::<String>());
    let scored = known.iter().map(|known| (distance(known), *known));
    let near = scored.filter(|(distance, known)| *distance <= known.len().div_ceil(3));
    near.min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}
