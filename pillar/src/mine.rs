//! The mine's functions. Each works out from a node's grains what Salt's would have returned on that node.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::target::{addresses, subnet};
use crate::{Glob, Map, Value, scalar};

/// Each argument is work for every node.
const MAX_ARGUMENTS: usize = 256;
const MAX_ARGUMENT_BYTES: usize = 4096;

const NAMES: &str =
    "grains.items, grains.item, grains.get, grains.ls, network.ip_addrs, network.ip_addrs6 or test.ping";

/// A mine function with its arguments.
#[derive(Clone, Debug)]
pub struct Function(Call);

/// Why a function cannot be called.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FunctionError {
    /// There is none of that name.
    #[error("{0:?} is not a mine function: use {NAMES}")]
    Unknown(String),
    /// The arguments do not fit this synopsis.
    #[error("wrong arguments; write: {0}")]
    Usage(String),
    /// An argument has a value that it cannot have.
    #[error("cannot use the argument `{0}`: {1}")]
    Argument(&'static str, String),
    /// The arguments are past a limit.
    #[error("a mine function takes at most {MAX_ARGUMENTS} arguments of {MAX_ARGUMENT_BYTES} bytes")]
    TooLarge,
}

#[derive(Clone, Debug)]
enum Call {
    Items,
    Item(Vec<String>, Lookup),
    Get(String, Lookup),
    Ls,
    Addresses(Addresses),
    Ping,
}

impl Function {
    /// Reads a call as Salt's command line has it: arguments by position, or as `name=value`.
    pub fn parse(name: &str, arguments: &[impl AsRef<str>]) -> Result<Self, FunctionError> {
        let texts = arguments.iter().map(AsRef::as_ref);
        if arguments.len() > MAX_ARGUMENTS || texts.clone().chain([name]).any(|text| text.len() > MAX_ARGUMENT_BYTES) {
            return Err(FunctionError::TooLarge);
        }
        let mut given = Arguments(texts.collect());
        let (call, synopsis) = match name {
            "grains.items" => (Some(Call::Items), ""),
            "grains.ls" => (Some(Call::Ls), ""),
            "test.ping" => (Some(Call::Ping), ""),
            "grains.item" => {
                let lookup = Lookup::new(given.named("default"), given.named("delimiter"))?;
                let keys = Vec::from_iter(std::iter::from_fn(|| given.positional()).map(str::to_owned));
                ((!keys.is_empty()).then_some(Call::Item(keys, lookup)), " KEY... [default=VALUE] [delimiter=:]")
            }
            "grains.get" => {
                let key = given.next("key");
                let lookup = Lookup::new(given.next("default"), given.next("delimiter"))?;
                (key.map(|key| Call::Get(key.into(), lookup)), " KEY [default=VALUE] [delimiter=:]")
            }
            "network.ip_addrs" | "network.ip_addrs6" => (
                Some(Call::Addresses(Addresses::new(name.ends_with('6'), &mut given)?)),
                " [interface=GLOB] [include_loopback=True] [cidr=SUBNET]",
            ),
            _ => return Err(FunctionError::Unknown(name.into())),
        };
        call.filter(|_| given.0.is_empty()).map(Self).ok_or_else(|| FunctionError::Usage(format!("{name}{synopsis}")))
    }

    /// The function's value for one node.
    pub fn call<'a>(&'a self, grains: &'a Value, is_connected: bool) -> Cow<'a, Value> {
        Cow::Owned(match &self.0 {
            Call::Items => return Cow::Borrowed(grains),
            Call::Get(key, lookup) => return Cow::Borrowed(lookup.find(grains, key)),
            Call::Item(keys, lookup) => {
                Map::from_iter(keys.iter().map(|key| (key.into(), lookup.find(grains, key).clone()))).into()
            }
            Call::Ls => {
                let keys = BTreeSet::from_iter(grains.as_map().into_iter().flat_map(Map::keys));
                Value::List(keys.into_iter().cloned().map(Value::Text).collect())
            }
            Call::Addresses(wanted) => wanted.list(grains),
            Call::Ping => is_connected.into(),
        })
    }

    /// Whether the value is simply all the grains.
    pub fn returns_all_grains(&self) -> bool {
        matches!(self.0, Call::Items)
    }
}

/// The arguments that no parameter has taken yet.
struct Arguments<'a>(Vec<&'a str>);

impl<'a> Arguments<'a> {
    fn next(&mut self, parameter: &str) -> Option<&'a str> {
        self.named(parameter).or_else(|| self.positional())
    }

    fn named(&mut self, parameter: &str) -> Option<&'a str> {
        self.take(|text| keyword(text).filter(|(name, _)| *name == parameter).map(|(_, value)| value))
    }

    fn positional(&mut self) -> Option<&'a str> {
        self.take(|text| keyword(text).is_none().then_some(text))
    }

    fn take(&mut self, read: impl Fn(&'a str) -> Option<&'a str>) -> Option<&'a str> {
        let (index, value) = self.0.iter().enumerate().find_map(|(index, text)| Some((index, read(text)?)))?;
        self.0.remove(index);
        Some(value)
    }
}

fn keyword(argument: &str) -> Option<(&str, &str)> {
    argument.split_once('=').filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_'))
}

#[derive(Clone, Debug)]
struct Lookup {
    default: Value,
    delimiter: String,
}

impl Lookup {
    fn new(default: Option<&str>, delimiter: Option<&str>) -> Result<Self, FunctionError> {
        if delimiter == Some("") {
            return Err(FunctionError::Argument("delimiter", "it is empty".into()));
        }
        let default = default.filter(|text| !text.is_empty()).map_or_else(|| "".into(), scalar::plain);
        Ok(Self { default, delimiter: delimiter.unwrap_or(":").into() })
    }

    fn find<'a>(&'a self, grains: &'a Value, path: &str) -> &'a Value {
        traverse(grains, path.split(&self.delimiter)).unwrap_or(&self.default)
    }
}

/// Follows a path as Salt does. In a list, a step is a key of one of its maps, or else an index from either end.
pub(crate) fn traverse<'a, 's>(root: &'a Value, mut steps: impl Iterator<Item = &'s str>) -> Option<&'a Value> {
    steps.try_fold(root, |value, step| match value {
        Value::List(items) => items.iter().find_map(|item| item.get(step)).or_else(|| {
            let index = step.parse::<isize>().ok()?;
            items.get(usize::try_from(index).ok().or_else(|| items.len().checked_add_signed(index))?)
        }),
        other => other.get(step),
    })
}

#[derive(Clone, Debug)]
struct Addresses {
    is_v6: bool,
    interfaces: Option<Vec<Glob>>,
    with_loopback: bool,
    subnet: Option<IpNet>,
}

impl Addresses {
    fn new(is_v6: bool, given: &mut Arguments) -> Result<Self, FunctionError> {
        let globs = |names: &str| names.split(',').map(|name| Glob::new(name.trim())).collect::<Result<_, _>>();
        let interfaces = given.next("interface").map(globs).transpose().map_err(|_| FunctionError::TooLarge)?;
        let with_loopback = (given.next("include_loopback").map_or(Some(false), |text| scalar::plain(text).as_bool()))
            .ok_or_else(|| FunctionError::Argument("include_loopback", "expected True or False".into()))?;
        let subnet = given.next("cidr").map(subnet).transpose().map_err(|why| FunctionError::Argument("cidr", why))?;
        Ok(Self { is_v6, interfaces, with_loopback, subnet })
    }

    fn list(&self, grains: &Value) -> Value {
        let (all, by_interface) = if self.is_v6 { ("ipv6", "ip6_interfaces") } else { ("ipv4", "ip4_interfaces") };
        let lists: Vec<&Value> = match &self.interfaces {
            None => grains.get(all).into_iter().collect(),
            Some(globs) => (grains.get(by_interface).and_then(Value::as_map).into_iter().flatten())
                .filter_map(|(name, list)| globs.iter().any(|glob| glob.matches(name)).then_some(list))
                .collect(),
        };
        let mut found = BTreeSet::from_iter(lists.into_iter().flat_map(addresses));
        found.retain(|address| {
            (self.with_loopback || !address.is_loopback()) && self.subnet.is_none_or(|subnet| subnet.contains(address))
        });
        Value::List(found.iter().map(|address| address.to_string().into()).collect())
    }
}
