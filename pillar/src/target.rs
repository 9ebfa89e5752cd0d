//! Salt's ways of selecting nodes.
//!
//! Where Salt answers a malformed target with no nodes, this is an error that points at the place.

mod compound;
mod error;
mod grain;
mod pattern;
mod python;
mod subnet;

use std::collections::HashSet;
use std::str::FromStr;

use error::Flaw;
pub use error::{CutOff, TargetError};
use grain::GrainTest;
pub use pattern::Deadline;
use pattern::{Regex, Syntax};
pub(crate) use subnet::{addresses, subnet};

use crate::{Glob, NodeName, Value};

/// Room for a list of 10,000 long names.
const MAX_BYTES: usize = 1 << 20;

/// A selection of nodes.
#[derive(Clone, Debug)]
pub struct Target(Test);

/// How a target is read: Salt's `tgt_type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TargetType {
    /// Globs on the name, between commas.
    #[default]
    Glob,
    /// Names, between commas or spaces.
    List,
    /// A regular expression on the start of the name.
    Pcre,
    /// `path:glob` on the grains.
    Grain,
    /// `path:regex` on the grains.
    GrainPcre,
    /// An address or a subnet.
    Ipcidr,
    /// The others, joined by `and`, `or` and `not`.
    Compound,
}

#[derive(Clone, Debug)]
enum Test {
    Globs(Vec<Glob>),
    Names(HashSet<String>),
    Regex(Regex),
    Grain(GrainTest),
    Subnet(ipnet::IpNet),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl TargetType {
    /// Every type.
    pub const ALL: [Self; 7] =
        [Self::Glob, Self::List, Self::Pcre, Self::Grain, Self::GrainPcre, Self::Ipcidr, Self::Compound];

    /// Salt's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Glob => "glob",
            Self::List => "list",
            Self::Pcre => "pcre",
            Self::Grain => "grain",
            Self::GrainPcre => "grain_pcre",
            Self::Ipcidr => "ipcidr",
            Self::Compound => "compound",
        }
    }
}

impl FromStr for TargetType {
    type Err = TargetError;

    fn from_str(name: &str) -> Result<Self, TargetError> {
        Self::ALL.into_iter().find(|known| known.name() == name).ok_or(TargetError::UnknownType)
    }
}

impl Target {
    /// Reads a target of any type.
    pub fn parse(target: &str, target_type: TargetType) -> Result<Target, TargetError> {
        if target.len() > MAX_BYTES {
            return Err(TargetError::TooLong);
        }
        if target.trim().is_empty() {
            return Err(TargetError::Empty);
        }
        Test::parse(target, target_type, ':').map(Target).map_err(|flaw| flaw.within(target))
    }

    /// The nodes whose name matches one of the comma-separated globs.
    pub fn glob(target: &str) -> Result<Target, TargetError> {
        Self::parse(target, TargetType::Glob)
    }

    /// Whether the node with this name and these grains is selected. Give all nodes of a query the same deadline.
    pub fn try_matches(&self, node: &NodeName, grains: &Value, deadline: Deadline) -> Result<bool, CutOff> {
        self.0.holds(node, grains, deadline).map_err(|excess| CutOff { node: node.clone(), excess })
    }

    /// [`Target::try_matches`] for a glob, a list or a subnet, which are never cut off.
    pub fn matches(&self, node: &NodeName, grains: &Value) -> bool {
        self.try_matches(node, grains, Deadline::start()) == Ok(true)
    }
}

impl Test {
    fn parse(text: &str, target_type: TargetType, delimiter: char) -> Result<Test, Flaw> {
        Ok(match target_type {
            TargetType::Glob => {
                // The whole comes first, as a comma may be a member of a set: `cmp0[1,2]`.
                let mut patterns: Vec<_> = std::iter::once(text).chain(text.split(',').map(str::trim)).collect();
                patterns.dedup();
                Test::Globs(patterns.into_iter().map(pattern::glob).collect::<Result<_, _>>()?)
            }
            TargetType::List => {
                let names = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty());
                let names: HashSet<_> = names.map(str::to_owned).collect();
                if names.is_empty() {
                    return Err(Flaw::new(0, "expected node names, as in web1,web2"));
                }
                Test::Names(names)
            }
            TargetType::Pcre => Test::Regex(Regex::new(text, false)?),
            TargetType::Grain => Test::Grain(GrainTest::new(text, delimiter, Syntax::Glob)?),
            TargetType::GrainPcre => Test::Grain(GrainTest::new(text, delimiter, Syntax::Regex)?),
            TargetType::Ipcidr => Test::Subnet(subnet(text).map_err(|reason| Flaw::new(0, reason))?),
            TargetType::Compound => compound::parse(text)?,
        })
    }

    fn holds(&self, node: &NodeName, grains: &Value, deadline: Deadline) -> Verdict {
        let holds = |test: &Test| test.holds(node, grains, deadline);
        Ok(match self {
            Test::Globs(globs) => globs.iter().any(|glob| glob.matches(node.as_str())),
            Test::Names(names) => names.contains(node.as_str()),
            Test::Regex(regex) => regex.matches(node.as_str(), deadline)?,
            Test::Grain(test) => test.holds(grains, deadline)?,
            Test::Subnet(subnet) => {
                let family = if subnet.addr().is_ipv4() { "ipv4" } else { "ipv6" };
                grains.get(family).into_iter().flat_map(addresses).any(|address| subnet.contains(&address))
            }
            Test::Not(test) => !holds(test)?,
            Test::All(tests) => !any(tests, |test| Ok(!deadline.check().and_then(|()| holds(test))?))?,
            Test::Any(tests) => any(tests, |test| deadline.check().and_then(|()| holds(test)))?,
        })
    }
}

type Verdict = Result<bool, error::Excess>;

/// [`Iterator::any`], for a test that can be cut off.
fn any<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> Verdict) -> Verdict {
    items.into_iter().map(test).find(|verdict| *verdict != Ok(false)).unwrap_or(Ok(false))
}
