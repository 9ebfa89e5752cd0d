//! `granary mine`. The controller encodes the values, and they pass through here as they arrive.

use std::io::{IsTerminal, stdout};

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use granary_pillar::TargetType;
use granary_proto::{EncodedValue, Encoding, GetRequest};
use granary_runtime::output::{Format, OutputOptions, note, print, printable_lines};

use super::connection::{Connection, refusal};

/// How many absent nodes the closing note names.
const NAMED_ABSENTEES: usize = 5;

/// Read what nodes have published
#[derive(clap::Subcommand)]
pub enum Command {
    Get(Get),
}

/// Print a function's value for each node that a target matches
#[derive(clap::Args)]
#[command(after_help = "Example:
  granary mine get 'cmp*' grains.items
  granary mine get -G os:Debian grains.get kubernetes:service:service
  granary mine get -C 'cmp* and not S@10.0.1.0/24' network.ip_addrs -o json")]
pub struct Get {
    /// The nodes: a glob on their names, unless an option gives another type
    target: String,
    /// grains.items, grains.item KEY..., grains.get A:B, grains.ls, network.ip_addrs, network.ip_addrs6 or test.ping
    function: String,
    /// The function's arguments, by position or as NAME=VALUE
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,
    /// Leave out the nodes that are not connected
    #[arg(long, env = "GRANARY_CONNECTED", value_parser = BoolishValueParser::new())]
    connected: bool,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    target_type: TargetTypeOptions,
    #[command(flatten)]
    connection: Connection,
}

/// Salt's flags. Each is short for a `--tgt-type`.
#[derive(clap::Args)]
#[command(next_help_heading = "Type of target")]
struct TargetTypeOptions {
    /// Names: web1,web2
    #[arg(short = 'L', long, env = "GRANARY_TGT_LIST", group = "type")]
    list: bool,
    /// A regular expression on the start of the name: 'web\d+'
    #[arg(short = 'E', long, env = "GRANARY_TGT_PCRE", group = "type")]
    pcre: bool,
    /// A grain and a glob: 'os:Deb*'
    #[arg(short = 'G', long, env = "GRANARY_TGT_GRAIN", group = "type")]
    grain: bool,
    /// A grain and a regular expression: 'os:(Debian|Ubuntu)'
    #[arg(short = 'P', long, env = "GRANARY_TGT_GRAIN_PCRE", group = "type")]
    grain_pcre: bool,
    /// An address or a subnet: 10.0.0.0/8
    #[arg(short = 'S', long, env = "GRANARY_TGT_IPCIDR", group = "type")]
    ipcidr: bool,
    /// Several of these: 'web* and not (G@os:Debian or L@web1,web2)'
    #[arg(short = 'C', long, env = "GRANARY_TGT_COMPOUND", group = "type")]
    compound: bool,
    /// The type by its name, for when none of the flags is given
    #[arg(long, env = "GRANARY_TGT_TYPE", default_value = "glob", value_name = "TYPE")]
    #[arg(value_parser = PossibleValuesParser::new(TargetType::ALL.map(TargetType::name)).try_map(|name| name.parse::<TargetType>()))]
    tgt_type: TargetType,
}

impl TargetTypeOptions {
    fn chosen(&self) -> TargetType {
        let flags = [
            (self.list, TargetType::List),
            (self.pcre, TargetType::Pcre),
            (self.grain, TargetType::Grain),
            (self.grain_pcre, TargetType::GrainPcre),
            (self.ipcidr, TargetType::Ipcidr),
            (self.compound, TargetType::Compound),
        ];
        flags.into_iter().find_map(|(is_set, chosen)| is_set.then_some(chosen)).unwrap_or(self.tgt_type)
    }
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Get(Get { target, function, arguments, connected, output, target_type, connection }) = self;
        let mut printer =
            Printer { is_json: output.format == Format::Json, is_terminal: stdout().is_terminal(), nodes: 0 };
        let encoding = if printer.is_json { Encoding::Json } else { Encoding::Yaml }.into();
        let target_type = target_type.chosen().name().into();
        let request = GetRequest { target, target_type, function, arguments, connected, encoding };
        let mut parts = connection.mine().await?.get(request).await.map_err(refusal)?.into_inner();
        let mut absent = Vec::new();
        while let Some(part) = parts.message().await.map_err(refusal)? {
            printer.part(&part.encoded)?;
            absent.extend(part.absent);
        }
        printer.end()?;
        note_absentees(&absent);
        Ok(())
    }
}

/// Prints one map from nodes to values, part by part.
struct Printer {
    is_json: bool,
    is_terminal: bool,
    nodes: usize,
}

impl Printer {
    fn part(&mut self, values: &[EncodedValue]) -> anyhow::Result<()> {
        let mut out = String::with_capacity(values.iter().map(|value| value.node.len() + value.text.len() + 8).sum());
        for EncodedValue { node, text } in values {
            if self.is_json {
                out.extend([if self.nodes == 0 { "{" } else { "," }, "\n  ", &serde_json::to_string(node)?, ": "]);
            }
            if self.is_json && self.is_terminal {
                out += &format!("{:#}", serde_json::from_str::<serde_json::Value>(text)?).replace('\n', "\n  ");
            } else {
                out += text;
            }
            self.nodes += 1;
        }
        if self.is_terminal { print(&printable_lines(&out)) } else { print(&out) }
    }

    fn end(self) -> anyhow::Result<()> {
        match self.nodes {
            0 => print("{}\n"),
            _ if self.is_json => print("\n}\n"),
            _ => Ok(()),
        }
    }
}

fn note_absentees(absent: &[String]) {
    let (named, others) = absent.split_at(absent.len().min(NAMED_ABSENTEES));
    let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    if !named.is_empty() {
        note(&format!("note: not connected, so possibly out of date: {}{others} (see --connected)", named.join(", ")));
    }
}
