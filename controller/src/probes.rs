//! Plain HTTP for Prometheus and the kubelet. It tells nothing of any one node.

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tokio::{net::TcpListener, sync::watch, task::block_in_place};

use crate::{
    metrics::METRICS,
    replica::{self, Role},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Current = State<watch::Receiver<Role>>;

pub async fn serve(listener: TcpListener, role: watch::Receiver<Role>) -> anyhow::Result<()> {
    let routes =
        Router::new().route("/metrics", get(metrics)).route("/healthz", get(health)).route("/readyz", get(readiness));
    Ok(axum::serve(listener, routes.with_state(role)).await?)
}

async fn metrics(State(role): Current) -> impl IntoResponse {
    let role = role.borrow().clone();
    let census = if let Role::Leader { fleet, .. } = role { Some(block_in_place(|| fleet.census())) } else { None };
    let text = METRICS.to_text(census.as_ref());
    text.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// A stuck reconciler leaves this unanswered.
async fn health(State(role): Current) -> &'static str {
    replica::pulse(role).await;
    "ok\n"
}

/// A standby is ready too, or a rolling update would wait for it for ever.
async fn readiness(State(role): Current) -> impl IntoResponse {
    match *role.borrow() {
        Role::Standby { is_in_sync: false, .. } => (StatusCode::SERVICE_UNAVAILABLE, "reading the store\n"),
        _ => (StatusCode::OK, "ok\n"),
    }
}
