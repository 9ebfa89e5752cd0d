//! What commands print: tables for people, JSON and YAML for programs.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use serde::Serialize;
use tabwriter::TabWriter;

use crate::process::ClosedOutput;

/// The forms that data can be printed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Table,
    /// For programs
    Json,
    /// For both
    Yaml,
}

/// The `-o` option.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct OutputOptions {
    /// How to print the result
    #[arg(short = 'o', long = "output", visible_alias = "out", env = "GRANARY_OUTPUT", default_value = "table")]
    pub format: Format,
}

impl OutputOptions {
    /// Prints a pillar or a grain. Except in JSON, its scalars keep their spelling.
    pub fn print_value(self, value: &granary_pillar::Value) -> anyhow::Result<()> {
        let format = if self.format == Format::Json { Format::Json } else { Format::Table };
        Self { format }.print(value, || granary_pillar::yaml::to_string(value))
    }

    /// Prints `data`, or for people the text that `table` makes.
    pub fn print(self, data: &impl Serialize, table: impl FnOnce() -> String) -> anyhow::Result<()> {
        print(&match self.format {
            Format::Table => table(),
            Format::Json => serde_json::to_string_pretty(data)? + "\n",
            Format::Yaml => serde_saphyr::to_string(data)?,
        })
    }
}

/// Writes to standard output. Unlike `print!`, it does not panic when the reader has gone.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedOutput.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

/// Writes a remark for people to standard error.
pub fn note(text: &str) {
    // There is nowhere left to report a failure.
    writeln!(io::stderr(), "{}", printable_lines(text)).ok();
}

/// Aligns rows under a header, as kubectl does. Cells are made [`printable`].
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut text = header.join("\t") + "\n";
    for row in rows {
        text += &row.each_ref().map(|cell| printable(cell)).join("\t");
        text.push('\n');
    }
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    // Writing to memory cannot fail.
    writer.write_all(text.as_bytes()).ok();
    let aligned = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&aligned).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// Spells out control characters, so that a node's text stays on its line and cannot steer the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, steers_terminal)
}

/// Like [`printable`], but keeps line breaks.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c != '\n' && steers_terminal(c))
}

/// The start of a text that someone else may have made as long as they like.
pub fn clipped(text: &str, chars: usize) -> String {
    text.chars().take(chars).collect()
}

fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, unsafe_char: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&unsafe_char) {
        return text.into();
    }
    text.chars().map(|c| if unsafe_char(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_cannot_steer_the_terminal_or_break_the_table() {
        let rows = [["a\x1b[2Jb".to_owned(), "c\td\ne".to_owned()]];
        assert_eq!(table(["ONE", "TWO"], rows), "ONE           TWO\na\\u{1b}[2Jb   c\\td\\ne\n");
    }
}
