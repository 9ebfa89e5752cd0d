//! `granary.v1.Mine`. The fleet's lock is held only to take references; matching and encoding follow without it.

mod query;
mod watch;

use std::sync::Arc;

use granary_pillar::NodeName;
use granary_proto::{GetRequest, GetResponse, WatchRequest, WatchResponse, mine_server::Mine};
use query::Query;
use tonic::{Request, Response, Status};

use super::{Answers, Reply, Services};
use crate::fleet::{Fleet, Node, Published};

/// One node's part of the mine at some moment.
#[derive(Clone)]
struct Entry {
    name: NodeName,
    published: Arc<Published>,
    is_connected: bool,
}

impl Entry {
    fn of(node: &Node) -> Option<Self> {
        Some(Self {
            name: node.name().clone(),
            published: node.published()?.clone(),
            is_connected: node.is_connected(),
        })
    }

    fn all(fleet: &Fleet) -> Vec<Self> {
        fleet.publishers().filter_map(Self::of).collect()
    }
}

#[tonic::async_trait]
impl Mine for Services {
    type GetStream = Answers<GetResponse>;
    type WatchStream = Answers<WatchResponse>;

    async fn get(&self, request: Request<GetRequest>) -> Reply<Self::GetStream> {
        let fleet = self.fleet.clone();
        aside(move || {
            let query = Query::new(request.into_inner())?;
            let entries = Entry::all(&fleet.lock());
            let selected = query.select(entries)?;
            Ok(Response::new(query.answer(selected)))
        })
        .await
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        let WatchRequest { target, target_type, function, arguments, connected, encoding } = request.into_inner();
        let request = GetRequest { target, target_type, function, arguments, connected, encoding };
        let fleet = self.fleet.clone();
        aside(move || watch::start(fleet, Query::new(request)?).map(Response::new)).await
    }
}

/// Runs work that a costly target can make long on a thread that serves no agent.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T, Status> + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))?
}
