//! Python's `fnmatch`, which Salt targets with.
//!
//! The glob crates are made for paths: they give `**`, `[^a]`, braces or backslashes a meaning,
//! or refuse an unclosed `[`.

use std::ops::RangeInclusive;

/// A pattern of `*`, `?`, `[a-z]` and `[!a-z]`. All else is literal, and letter case matters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob(Vec<Token>);

/// The pattern is longer than [`Glob::MAX_BYTES`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a glob may have at most {} bytes; shorten it with `*`", Glob::MAX_BYTES)]
pub struct GlobError;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Star,
    Any,
    Exactly(char),
    Set { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Glob {
    /// The longest pattern. Matching costs at most its length times the text's.
    pub const MAX_BYTES: usize = 4096;

    /// Compiles a pattern.
    pub fn new(pattern: &str) -> Result<Glob, GlobError> {
        if pattern.len() > Self::MAX_BYTES {
            return Err(GlobError);
        }
        let pattern: Vec<char> = pattern.chars().collect();
        let (mut tokens, mut rest) = (Vec::new(), pattern.as_slice());
        while let [first, after @ ..] = rest {
            let (token, after) = match first {
                '*' => (Token::Star, after),
                '?' => (Token::Any, after),
                '[' => set(after).unwrap_or((Token::Exactly('['), after)),
                _ => (Token::Exactly(*first), after),
            };
            tokens.push(token);
            rest = after;
        }
        Ok(Glob(tokens))
    }

    /// Whether the pattern matches the whole of `text`.
    pub fn matches(&self, text: &str) -> bool {
        let (mut tokens, mut text) = (self.0.as_slice(), text.chars());
        // Only the latest star ever needs to take more, which keeps the time polynomial.
        let mut latest_star = None;
        loop {
            if let [Token::Star, rest @ ..] = tokens {
                latest_star = Some((rest, text.clone()));
                tokens = rest;
                continue;
            }
            match (tokens, text.next(), &mut latest_star) {
                (_, None, _) => return tokens.is_empty(),
                ([token, rest @ ..], Some(c), _) if token.accepts(c) => tokens = rest,
                (_, _, Some((after_star, untaken))) => {
                    untaken.next();
                    (tokens, text) = (*after_star, untaken.clone());
                }
                (_, _, None) => return false,
            }
        }
    }
}

impl Token {
    fn accepts(&self, c: char) -> bool {
        match self {
            Token::Star | Token::Any => true,
            Token::Exactly(expected) => c == *expected,
            Token::Set { negated, ranges } => ranges.iter().any(|range| range.contains(&c)) != *negated,
        }
    }
}

/// The set that follows a `[`, and the pattern after it, unless it is never closed.
fn set(pattern: &[char]) -> Option<(Token, &[char])> {
    let negated = pattern.first() == Some(&'!');
    let pattern = &pattern[usize::from(negated)..];
    // A `]` in first place is a member.
    let end = 1 + pattern.iter().skip(1).position(|&c| c == ']')?;
    let (mut ranges, mut members) = (Vec::new(), &pattern[..end]);
    while let [low, '-', high, rest @ ..] | [low @ high, rest @ ..] = members {
        ranges.push(*low..=*high);
        members = rest;
    }
    Some((Token::Set { negated, ranges }, &pattern[end + 1..]))
}
