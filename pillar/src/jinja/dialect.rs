//! Rewrites Salt's Jinja into minijinja's, leaving everything on its line.
//!
//! | Salt | minijinja |
//! | --- | --- |
//! | `[…]`, `{…}`, `set x = …` | the same inside `_own(…)` or `_dict(…)`, which makes it mutable |
//! | `set n.x = …` | the same inside `_field(…)`, which also keeps `n` out of itself |
//! | `'%s' % x` | `'%s'\|_percent(x)` |
//! | `for x in …` | the same inside `_iterable(…)`, which refuses `None` |
//! | `macro …` | also mentions the template's variables, so that what it includes sees them |
//! | `do …` | `set _done = …`, which takes any expression |
//! | `include …` | the same inside `with`, so that its variables stay its own |
//! | `load_yaml as x` … `endload` | `set x \| load_yaml` … `endset` |
//! | `import_yaml 'f' as x` | `import 'f' as x`, then `set x = x\|load_yaml` |

use std::ops::Range;

use indexmap::IndexSet;
use minijinja::machinery::{Token, tokenize};

/// Words after which a `[` opens a list, and before which an operand ends.
const OPERATORS: [&str; 7] = ["in", "is", "if", "else", "and", "or", "not"];

/// How many variables a macro passes on to what it includes. Each one lengthens every macro.
const MAX_MENTIONS: usize = 256;

type Located<'a> = (Token<'a>, Range<usize>);

/// Replacements of parts of the source. Those at one place apply in the order made.
#[derive(Default)]
struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    fn replace(&mut self, range: &Range<usize>, text: impl Into<String>) {
        self.0.push((range.clone(), text.into()));
    }

    fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.replace(&(offset..offset), text);
    }

    fn apply(mut self, source: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut out, mut done) = (String::with_capacity(source.len()), 0);
        for (range, text) in self.0 {
            out.push_str(source.get(done..range.start).unwrap_or_default());
            out.push_str(&text);
            done = range.end;
        }
        out + source.get(done..).unwrap_or_default()
    }
}

/// What does not lex is left as it is, for minijinja to report.
pub fn translate(source: &str) -> String {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let (mut edits, mut tag, mut variables) = (Edits::default(), Vec::new(), IndexSet::new());
    for (token, span) in tokenize(&source, false, Default::default()).map_while(Result::ok) {
        let ends_tag = matches!(token, Token::BlockEnd | Token::VariableEnd);
        if matches!(token, Token::BlockStart | Token::VariableStart) {
            tag.clear();
        }
        tag.push((token, span.start_offset as usize..span.end_offset as usize));
        if ends_tag {
            let closing = statement(&tag, &variables, &mut edits);
            variables.extend(assigned(&tag).take(MAX_MENTIONS - variables.len()));
            expressions(&tag, &mut edits);
            if let (Some(closing), [.., (_, last), _]) = (closing, tag.as_slice()) {
                edits.insert(last.end, closing);
            }
        }
    }
    edits.apply(&source)
}

/// The variables that a `set`, `import` or `load_yaml` assigns.
fn assigned<'a>(tag: &[Located<'a>]) -> impl Iterator<Item = &'a str> {
    tag.windows(2).filter_map(move |pair| match (tag.get(1), pair) {
        (_, [(Token::Ident("set" | "as" | "import"), _), (Token::Ident(name), _)])
        | (Some((Token::Ident("from"), _)), [(Token::Comma, _), (Token::Ident(name), _)]) => Some(*name),
        _ => None,
    })
}

/// Wraps what a loop runs over: all from its `in` to its own `if`, `recursive` or end.
fn guard_loop(tag: &[Located<'_>], edits: &mut Edits) -> Option<()> {
    let mut rest = tag.iter().skip_while(|(token, _)| !matches!(token, Token::Ident("in")));
    let start = rest.next()?.1.end;
    let mut depth = 0;
    let (_, last) = rest
        .take_while(|(token, _)| {
            depth += i32::from(matches!(token, Token::ParenOpen | Token::BracketOpen | Token::BraceOpen));
            depth -= i32::from(matches!(token, Token::ParenClose | Token::BracketClose | Token::BraceClose));
            depth > 0 || !matches!(token, Token::Ident("if" | "recursive") | Token::BlockEnd)
        })
        .last()?;
    edits.insert(start, " _iterable((");
    edits.insert(last.end, "))");
    Some(())
}

/// Rewrites how a statement opens, and returns what must follow its last word.
fn statement(tag: &[Located<'_>], variables: &IndexSet<&str>, edits: &mut Edits) -> Option<String> {
    let [(Token::BlockStart, _), (Token::Ident(keyword), at), rest @ ..] = tag else { return None };
    let (opening, closing) = match (*keyword, rest) {
        ("set", _) => {
            let mut target = rest.iter().skip_while(|(token, _)| matches!(token, Token::Ident(_) | Token::Dot));
            let (Token::Assign, assign) = target.next()? else { return None };
            match rest {
                [_, (Token::Dot, _), ..] => edits.insert(assign.end, " _field(("),
                _ => edits.insert(assign.end, " _own(("),
            }
            return Some("))".into());
        }
        ("for", _) => return guard_loop(rest, edits).and(None),
        ("macro", _) => {
            let mentions: String = variables.iter().flat_map(|name| [name, ","]).collect();
            return Some(format!(" %}}{{% if false %}}{{{{ [{mentions}] }}}}{{% endif"));
        }
        ("do", _) => ("set _done =", None),
        ("include", _) => ("with %}{% include", Some(" %}{% endwith".into())),
        ("endload", _) => ("endset", None),
        ("load_yaml" | "load_json" | "load_text", [(Token::Ident("as"), word), ..]) => {
            edits.replace(word, "");
            ("set", Some(format!(" | {keyword}")))
        }
        ("import_yaml" | "import_json" | "import_text", _) => {
            let name = rest.windows(2).find_map(|pair| match pair {
                [(Token::Ident("as"), _), (Token::Ident(name), _)] => Some(name),
                _ => None,
            })?;
            let filter = keyword.replace("import", "load");
            ("import", Some(format!(" %}}{{% set {name} = {name}|{filter}")))
        }
        _ => return None,
    };
    edits.replace(at, opening);
    closing
}

fn expressions(tag: &[Located<'_>], edits: &mut Edits) {
    // For each open bracket, whether a call was opened around it.
    let mut brackets = Vec::new();
    // For each `%` whose right operand is still being read, how many brackets enclose it.
    let mut formats = Vec::new();
    for (index, window) in tag.windows(2).enumerate() {
        let [(previous, before), (token, at)] = window else { continue };
        let follows_operand = match previous {
            Token::Ident(word) => match index.checked_sub(1).and_then(|index| tag.get(index)) {
                Some((Token::BlockStart, _)) => false,
                Some((Token::Dot, _)) => true,
                _ => !OPERATORS.contains(word),
            },
            Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Float(_) => true,
            other => matches!(other, Token::ParenClose | Token::BracketClose | Token::BraceClose),
        };
        let continues = matches!(token, Token::Dot | Token::Pipe | Token::ParenOpen | Token::BracketOpen);
        if follows_operand && !continues && formats.pop_if(|depth| *depth == brackets.len()).is_some() {
            edits.insert(before.end, ")");
        }
        match token {
            Token::Mod if matches!(previous, Token::Str(_) | Token::String(_)) => {
                edits.replace(at, "|_percent(");
                formats.push(brackets.len());
            }
            Token::BraceOpen => {
                edits.insert(at.start, " _dict(");
                brackets.push(true);
            }
            Token::BracketOpen if !follows_operand => {
                edits.insert(at.start, " _own(");
                brackets.push(true);
            }
            Token::BracketOpen | Token::ParenOpen => brackets.push(false),
            Token::BraceClose | Token::BracketClose | Token::ParenClose if brackets.pop() == Some(true) => {
                edits.insert(at.end, ")");
            }
            _ => {}
        }
    }
}
