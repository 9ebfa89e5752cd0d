//! Compound targets, such as `web* and not (G@os:Debian or L@web1,web2)`.
//!
//! `not` binds tighter than `and`, and `and` tighter than `or`. `a not b` means `a and not b`.

use super::{Flaw, TargetType, Test};

/// These bound the parser's recursion, and the patterns that it compiles.
const MAX_NESTING: usize = 64;
const MAX_TERMS: usize = 1024;

pub(super) fn parse(text: &str) -> Result<Test, Flaw> {
    let mut parser = Parser { text, rest: text.trim_start(), terms: 0 };
    let test = parser.alternatives(0)?;
    match parser.rest.chars().next() {
        None => Ok(test),
        Some(')') => Err(parser.flaw("this `)` has no `(`")),
        Some(_) => Err(parser.flaw("expected `and` or `or`, in lower case")),
    }
}

struct Parser<'a> {
    text: &'a str,
    /// What is yet to be read. It never starts with white space.
    rest: &'a str,
    terms: usize,
}

impl Parser<'_> {
    fn alternatives(&mut self, depth: usize) -> Result<Test, Flaw> {
        let mut tests = vec![self.conditions(depth)?];
        while self.take("or") {
            tests.push(self.conditions(depth)?);
        }
        Ok(Test::Any(tests))
    }

    fn conditions(&mut self, depth: usize) -> Result<Test, Flaw> {
        let mut tests = vec![self.operand(depth)?];
        while self.take("and") || self.word() == "not" {
            tests.push(self.operand(depth)?);
        }
        Ok(Test::All(tests))
    }

    fn operand(&mut self, depth: usize) -> Result<Test, Flaw> {
        let start = self.offset();
        if depth > MAX_NESTING {
            Err(self.flaw(format!("a target may nest at most {MAX_NESTING} deep")))
        } else if self.take("not") {
            Ok(Test::Not(Box::new(self.operand(depth + 1)?)))
        } else if self.take("(") {
            let test = self.alternatives(depth + 1)?;
            match self.take(")") {
                true => Ok(test),
                false if self.rest.is_empty() => Err(Flaw::new(start, "this `(` is never closed")),
                false => Err(self.flaw("expected `and`, `or` or `)`")),
            }
        } else if matches!(self.word(), "" | ")" | "and" | "or") {
            Err(self.flaw("expected a target, such as web* or G@os:Debian"))
        } else if self.terms == MAX_TERMS {
            Err(self.flaw(format!("a target may have at most {MAX_TERMS} terms; put names in one L@ list")))
        } else {
            self.terms += 1;
            let (text, rest) = self.rest.split_at(term_length(self.rest));
            self.rest = rest.trim_start();
            term(text).map_err(|flaw| flaw.shifted(start))
        }
    }

    /// The parenthesis that comes next, or else the text up to one or to a space.
    fn word(&self) -> &str {
        let end = self.rest.find(|c: char| c.is_whitespace() || matches!(c, '(' | ')'));
        &self.rest[..end.map_or(self.rest.len(), |end| end.max(1))]
    }

    fn take(&mut self, word: &str) -> bool {
        let is_next = self.word() == word;
        if is_next {
            self.rest = self.rest[word.len()..].trim_start();
        }
        is_next
    }

    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn flaw(&self, reason: impl Into<String>) -> Flaw {
        Flaw::new(self.offset(), reason)
    }
}

/// A term ends at a space, or at a `)` that it has not opened, escaped or put in a set.
fn term_length(text: &str) -> usize {
    let has_escapes = matches!(prefix(text), Some(('E' | 'P', ..)));
    let (mut open, mut is_escaped, mut set_start) = (0, false, None);
    for (offset, c) in text.char_indices() {
        match (c, set_start) {
            _ if c.is_whitespace() => return offset,
            _ if is_escaped => is_escaped = false,
            ('\\', _) => is_escaped = has_escapes,
            // A `]` in first place is a member.
            (']', Some(start)) if offset > start + 1 => set_start = None,
            (_, Some(_)) => {}
            ('[', None) => set_start = Some(offset),
            ('(', None) => open += 1,
            (')', None) if open == 0 => return offset,
            (')', None) => open -= 1,
            _ => {}
        }
    }
    text.len()
}

/// The letter, delimiter and pattern of `G@os:Debian` or `G|@os|Debian`.
fn prefix(term: &str) -> Option<(char, char, &str)> {
    let mut chars = term.chars();
    match (chars.next()?, chars.next()?) {
        (letter, '@') => Some((letter, ':', chars.as_str())),
        (letter @ ('G' | 'P' | 'I' | 'J'), delimiter) => Some((letter, delimiter, chars.as_str().strip_prefix('@')?)),
        _ => None,
    }
}

fn term(text: &str) -> Result<Test, Flaw> {
    const KNOWN: &str = "use a glob, or one of G@, P@, L@, E@ and S@";
    let Some((letter, delimiter, pattern)) = prefix(text) else {
        return match text.find(['@', '(']) {
            Some(offset) => Err(Flaw::new(offset, format!("no node's name has this character; {KNOWN}"))),
            None => Test::parse(text, TargetType::Glob, ':'),
        };
    };
    let target_type = match letter {
        'G' => TargetType::Grain,
        'P' => TargetType::GrainPcre,
        'L' => TargetType::List,
        'E' => TargetType::Pcre,
        'S' => TargetType::Ipcidr,
        'I' | 'J' => return Err(Flaw::new(0, "pillars stay on their nodes, so they cannot be matched; use a grain")),
        _ => return Err(Flaw::new(0, format!("this type of target is not supported; {KNOWN}"))),
    };
    if pattern.is_empty() {
        return Err(Flaw::new(text.len(), "expected a pattern after the `@`"));
    }
    Test::parse(pattern, target_type, delimiter).map_err(|flaw| flaw.shifted(text.len() - pattern.len()))
}
