//! Plain HTTP for Prometheus and the kubelet. It tells nothing of any one node.

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tokio::{net::TcpListener, task::block_in_place};

use crate::{fleet::SharedFleet, metrics::METRICS};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, fleet: SharedFleet) {
    let routes =
        Router::new().route("/metrics", get(metrics)).route("/healthz", get(health)).route("/readyz", get(health));
    axum::serve(listener, routes.with_state(fleet)).await.ok();
}

async fn metrics(State(fleet): State<SharedFleet>) -> impl IntoResponse {
    let text = block_in_place(|| METRICS.to_text(Some(&fleet.census())));
    text.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// A stuck reconciler leaves this unanswered.
async fn health(State(fleet): State<SharedFleet>) -> &'static str {
    fleet.pulse().await;
    "ok\n"
}
