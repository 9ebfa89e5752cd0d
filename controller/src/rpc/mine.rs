//! `granary.v1.Mine`.

use granary_pillar::{Target, Typed, Value};
use granary_proto::{EncodedValue, GetRequest, GetResponse, mine_server::Mine};
use prost_types::{ListValue, Struct, value::Kind};
use tonic::{Request, Response, Status};

use super::{Answers, Services, in_parts, invalid};

#[tonic::async_trait]
impl Mine for Services {
    type GetStream = Answers<GetResponse>;

    async fn get(&self, request: Request<GetRequest>) -> Result<Response<Self::GetStream>, Status> {
        let GetRequest { target, function, json } = request.into_inner();
        let target = Target::glob(&target).map_err(invalid)?;
        if !matches!(function.as_str(), "" | "grains.items") {
            return Err(invalid(format!("{function:?} is not a mine function: use grains.items")));
        }
        let matched: Vec<_> = (self.fleet.lock().matching(&target))
            .filter_map(|node| Some((node.name().to_string(), node.published()?.clone())))
            .collect();
        let matched = matched.into_iter();
        Ok(Response::new(if json {
            let encoded = matched.map(|(node, published)| EncodedValue {
                node,
                json: serde_json::to_string(&published.grains).unwrap_or_default(),
            });
            in_parts(encoded, |encoded| GetResponse { encoded, ..GetResponse::default() })
        } else {
            let nodes =
                matched.map(|(node, published)| Struct { fields: [(node, to_protobuf(&published.grains))].into() });
            in_parts(nodes, |nodes| GetResponse {
                nodes: nodes.into_iter().flat_map(|node| node.fields).collect(),
                ..GetResponse::default()
            })
        }))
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
