//! Builds a [`Value`] from parser events, which alone tell how a scalar was written.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput, StructureStyle, Tag,
};

use super::{Error, Fault, MAX_DEPTH};
use crate::budget::{Budget, Size};
use crate::{Map, Value, scalar};

pub fn document(text: &str, budget: Budget, max_values: usize) -> Result<Value, Error> {
    let mut options = Options::default();
    options.emit_comments = false;
    // As in PyYAML, a block scalar gains no line feed that the file lacks.
    options.block_scalar_eof_without_line_feed = true;
    let mut loader = Loader {
        text,
        parser: Parser::new_from_str_with_options(text, options),
        line: 1,
        tab_indented: tab_indented_lines(text),
        anchors: HashMap::new(),
        limit: budget,
        budget,
        values: 0,
        max_values,
    };
    let mut root = None;
    while let Some(event) = loader.next()? {
        match event {
            Event::DocumentStart { .. } if root.is_some() => {
                return Err(loader.error(Fault::SeveralDocuments));
            }
            event if event.is_node() => root = Some(loader.node(event, 0)?),
            _ => {}
        }
    }
    Ok(root.unwrap_or_default())
}

struct Loader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Of the latest event.
    line: usize,
    tab_indented: Vec<usize>,
    anchors: HashMap<usize, (Value, Size)>,
    limit: Budget,
    budget: Budget,
    /// How many values are in memory, copies included.
    values: usize,
    max_values: usize,
}

impl<'a> Loader<'a> {
    /// The next event, or `None` at the end of the open collection or of the input.
    fn next(&mut self) -> Result<Option<Event<'a>>, Error> {
        let next = self.parser.next().transpose().map_err(|error| self.syntax_error(&error))?;
        Ok(next.and_then(|(event, span)| {
            self.line = span.start.line();
            (!matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })).then_some(event)
        }))
    }

    /// The value that starts with `event`, inside `depth` collections.
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Error> {
        let anchor = event.anchor_id();
        let tag = event.tag().map(tag_name);
        let value = match (&event, tag) {
            (Event::Alias { anchor_id, .. }, _) => self.alias(*anchor_id, depth)?,
            (Event::Scalar { value, style, .. }, tag) => {
                scalar(value, *style, tag).ok_or_else(|| self.error(Fault::Tag))?
            }
            _ if depth == MAX_DEPTH => return Err(self.error(Fault::TooDeep)),
            (Event::SequenceStart { style, .. }, None | Some("seq")) => self.list(*style, depth + 1)?,
            (Event::MappingStart { style, .. }, None | Some("map")) => self.map(*style, depth + 1)?,
            _ => return Err(self.error(Fault::Tag)),
        };
        if let Some(anchor) = anchor {
            let size = Size::of(&value);
            self.spend(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn list(&mut self, style: StructureStyle, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        while let Some(event) = self.next()? {
            // A block scalar's event lies on its first line of content, where a tab is text.
            if event.scalar().is_none_or(|(text, _)| !text.contains('\t')) {
                self.check_indent(style)?;
            }
            self.count(1)?;
            items.push(self.node(event, depth)?);
        }
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn map(&mut self, style: StructureStyle, depth: usize) -> Result<Value, Error> {
        let (mut own, mut inherited) = (Map::new(), Map::new());
        while let Some(event) = self.next()? {
            self.check_indent(style)?;
            let line = self.line;
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            if matches!(event.scalar(), Some((key, ScalarStyle::Plain { .. })) if has_false_space(key)) {
                return Err(self.error(Fault::NoBreakSpace));
            }
            // Keys are text, so even `null` keeps its spelling.
            let spelling = event.scalar().map(|(spelling, _)| spelling.into());
            let key = self.node(event, depth)?;
            let key = spelling.or_else(|| key.as_text().map(Into::into));
            let key = key.ok_or_else(|| Error::at(line, Fault::ComplexKey))?;
            let Some(event) = self.next()? else { break };
            self.count(1)?;
            let value = self.node(event, depth)?;
            if is_merge {
                inherit(&mut inherited, value).map_err(|fault| Error::at(line, fault))?;
            } else if own.insert(key, value).is_some() {
                return Err(Error::at(line, Fault::DuplicateKey));
            }
        }
        if inherited.is_empty() {
            own.shrink_to_fit();
            return Ok(own.into());
        }
        inherited.extend(own);
        Ok(inherited.into())
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Error> {
        let Some((value, size)) = self.anchors.get(&anchor).cloned() else {
            return Err(self.error(Fault::RecursiveAlias));
        };
        if depth + size.depth > MAX_DEPTH {
            return Err(self.error(Fault::TooDeep));
        }
        self.spend(size)?;
        Ok(value)
    }

    /// The parser skips a tab that follows spaces, which would put an entry a level too high.
    fn check_indent(&self, style: StructureStyle) -> Result<(), Error> {
        let is_block = style == StructureStyle::Block;
        if is_block && self.tab_indented.binary_search(&self.line).is_ok() {
            return Err(self.error(Fault::Tab));
        }
        Ok(())
    }

    fn spend(&mut self, size: Size) -> Result<(), Error> {
        let Budget { nodes: values, bytes } = self.limit;
        if !self.budget.spend(size) {
            return Err(self.error(Fault::TooManyAliases { values, bytes }));
        }
        self.count(size.nodes)
    }

    fn count(&mut self, values: usize) -> Result<(), Error> {
        self.values += values;
        if self.values > self.max_values { Err(self.error(Fault::TooManyValues(self.max_values))) } else { Ok(()) }
    }

    fn error(&self, fault: Fault) -> Error {
        Error::at(self.line, fault)
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let mut line = error.marker().line();
        let fault = match error.kind() {
            ErrorKind::RecursionLimitExceeded => Fault::TooDeep,
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInPlainScalar
            | ErrorKind::TabAtBlockScalarStart => {
                // The parser may point at the start of the value before the tab.
                let mut onwards = self.text.lines().skip(line.saturating_sub(1));
                line += onwards.position(|text| text.contains('\t')).unwrap_or_default();
                Fault::Tab
            }
            // The parser's own message would show the character.
            ErrorKind::UnexpectedCharacter { .. } => {
                Fault::Syntax("unexpected character; put the value in double quotes".into())
            }
            kind => {
                // An entry with a false space reads as text, so the parser stumbles only on the next line.
                let mut nearby = self.text.lines().zip(1..).skip(line.saturating_sub(2)).take(2);
                match nearby.find(|(text, _)| has_false_space(text)) {
                    Some((_, line)) => return Error::at(line, Fault::NoBreakSpace),
                    None => Fault::Syntax(kind.to_string()),
                }
            }
        };
        Error::at(line, fault)
    }
}

/// Whether a no-break space stands in the indentation or after a colon.
fn has_false_space(text: &str) -> bool {
    text.trim_start_matches([' ', '-']).starts_with('\u{a0}') || text.contains(":\u{a0}")
}

fn tab_indented_lines(text: &str) -> Vec<usize> {
    let lines = text.lines().zip(1..);
    lines.filter(|(text, _)| text.trim_start_matches(' ').starts_with('\t')).map(|(_, line)| line).collect()
}

/// A core tag's name, such as `str`. Any other tag has the empty name.
fn tag_name(tag: &Tag) -> &str {
    // Salt on Python 2 marked its strings so.
    let is_unicode = tag.parts() == ("tag:yaml.org,2002:", "python/unicode");
    if is_unicode { "str" } else { tag.core_suffix().unwrap_or_default() }
}

fn scalar(spelling: &str, style: ScalarStyle, tag: Option<&str>) -> Option<Value> {
    match tag {
        None if matches!(style, ScalarStyle::Plain { .. }) => Some(scalar::plain(spelling)),
        None | Some("str") => Some(spelling.into()),
        Some("null") => Some(Value::Null),
        Some("bool" | "int" | "float") => scalar::literal(spelling).map(|_| Value::Literal(spelling.into())),
        Some(_) => None,
    }
}

/// Adds what a merge key brings. Of several maps, the first with a key wins.
fn inherit(inherited: &mut Map, merged: Value) -> Result<(), Fault> {
    let maps = match merged {
        Value::List(maps) => maps,
        map => vec![map],
    };
    for map in maps.into_iter().rev() {
        let Value::Map(map) = map else { return Err(Fault::Merge) };
        inherited.extend(*map);
    }
    Ok(())
}
