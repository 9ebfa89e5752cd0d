//! A request to the mine: which nodes it selects, and its answer for them.

use std::{borrow::Cow, sync::Arc};

use granary_pillar::{Deadline, Map, Target, TargetType, Typed, Value, mine::Function, yaml};
use granary_proto::{EncodedValue, Encoding, GetRequest, GetResponse};
use prost_types::{ListValue, Struct, value::Kind};
use rayon::prelude::*;
use tonic::Status;

use super::Entry;
use crate::rpc::{Answers, in_parts, invalid};

/// Fewer are matched sooner than another thread wakes.
const ENTRIES_PER_THREAD: usize = 500;

pub struct Query {
    target: Target,
    function: Function,
    connected_only: bool,
    encoding: Encoding,
}

impl Query {
    pub fn new(request: GetRequest) -> Result<Arc<Self>, Status> {
        let target_type = match request.target_type.as_str() {
            "" => TargetType::default(),
            name => name.parse().map_err(invalid)?,
        };
        let function = if request.function.is_empty() { "grains.items" } else { &request.function };
        Ok(Arc::new(Self {
            target: Target::parse(&request.target, target_type).map_err(invalid)?,
            function: Function::parse(function, &request.arguments).map_err(invalid)?,
            connected_only: request.connected,
            encoding: request.encoding.try_into().map_err(|_| invalid("this controller has no such encoding"))?,
        }))
    }

    /// Decides on all the entries before any is sent, so that a target that is cut off gives no partial answer.
    pub fn select(&self, entries: Vec<Entry>) -> Result<Vec<Entry>, Status> {
        let deadline = Deadline::start();
        let candidates = entries
            .into_par_iter()
            .with_min_len(ENTRIES_PER_THREAD)
            .filter(|entry| entry.is_connected || !self.connected_only);
        let judged = candidates.filter_map(|entry| {
            let matches = self.target.try_matches(&entry.name, &entry.published.grains, deadline);
            matches.map(|matches| matches.then_some(entry)).transpose()
        });
        judged.collect::<Result<_, _>>().map_err(|error| Status::resource_exhausted(error.to_string()))
    }

    pub fn value<'a>(&'a self, entry: &'a Entry) -> Cow<'a, Value> {
        self.function.call(&entry.published.grains, entry.is_connected)
    }

    /// Encodes each part only when the client has room for it.
    pub fn answer(self: Arc<Self>, entries: Vec<Entry>) -> Answers<GetResponse> {
        in_parts(entries.into_iter().map(move |entry| self.answer_for(&entry)), |answers| {
            let mut part = GetResponse::default();
            for answer in answers {
                part.nodes.extend(answer.nodes);
                part.encoded.extend(answer.encoded);
                part.absent.extend(answer.absent);
            }
            part
        })
    }

    fn answer_for(&self, entry: &Entry) -> GetResponse {
        let (node, value) = (entry.name.as_str().to_owned(), self.value(entry));
        let absent = Vec::from_iter((!entry.is_connected).then(|| node.clone()));
        let text = match self.encoding {
            Encoding::Unspecified => {
                return GetResponse { nodes: [(node, to_protobuf(&value))].into(), absent, encoded: Vec::new() };
            }
            Encoding::Json if self.function.returns_all_grains() => entry.published.json().to_owned(),
            Encoding::Json => serde_json::to_string(&value).unwrap_or_default(),
            Encoding::Yaml => yaml::to_string(&Map::from([(node.as_str().into(), value.into_owned())]).into()),
        };
        GetResponse { encoded: vec![EncodedValue { node, text }], absent, ..GetResponse::default() }
    }
}

fn to_protobuf(value: &Value) -> prost_types::Value {
    let kind = match value.typed() {
        Typed::Null => Kind::NullValue(0),
        Typed::Bool(value) => Kind::BoolValue(value),
        Typed::Int(number) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Kind::NumberValue(number as f64),
        Typed::Float(number) if number.is_finite() => Kind::NumberValue(number),
        // The other numbers have no exact JSON form, so they keep their spelling.
        Typed::Int(_) | Typed::Float(_) | Typed::Text(_) => {
            Kind::StringValue(value.as_text().unwrap_or_default().to_owned())
        }
        Typed::List(items) => Kind::ListValue(ListValue { values: items.iter().map(to_protobuf).collect() }),
        Typed::Map(map) => Kind::StructValue(Struct {
            fields: map.iter().map(|(key, value)| (key.to_string(), to_protobuf(value))).collect(),
        }),
    };
    prost_types::Value { kind: Some(kind) }
}
