//! A value in a grant: a glob that may hold `{node}`.

use granary_pillar::Glob;

use crate::reader::Field;
use crate::roster::Seat;
use crate::syntax::Syntax;

const NODE: &str = "{node}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    Plain(Glob),
    AroundNode { before: Glob, after: Glob },
}

impl Pattern {
    /// Refuses what can be seen never to match a value of the given syntax.
    pub fn read(field: Field<'_>, syntax: &Syntax) -> Option<Self> {
        let text = field.text()?;
        let (before, after) = text.split_once(NODE).map_or((text, None), |(before, after)| (before, Some(after)));
        if [before, after.unwrap_or_default()].iter().any(|part| part.contains(['{', '}'])) {
            field.refuse("may hold `{node}` once, and no other braces");
            return None;
        }
        if !is_glob(text) && !field.check(&text.replace(NODE, "node"), syntax) {
            return None;
        }
        Some(match after {
            Some(after) => Self::AroundNode { before: glob(field, before)?, after: glob(field, after)? },
            None => Self::Plain(glob(field, text)?),
        })
    }

    /// `{node}` is either of the node's labels, and never a part of a longer word or of another node's label.
    pub fn matches(&self, seat: &Seat<'_>, value: &str) -> bool {
        match self {
            Self::Plain(glob) => glob.matches(value),
            Self::AroundNode { before, after } => seat.labels().iter().any(|label| {
                let places = value.match_indices(label).map(|(start, _)| start..start + label.len());
                let mut fitting =
                    places.filter(|place| before.matches(&value[..place.start]) && after.matches(&value[place.end..]));
                fitting.next().is_some_and(|place| seat.stands_alone(value, place))
            }),
        }
    }
}

/// Whether `text` can match more than itself.
pub(super) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

pub(super) fn glob(field: Field<'_>, text: &str) -> Option<Glob> {
    Glob::new(text).inspect_err(|error| field.refuse(error)).ok()
}
