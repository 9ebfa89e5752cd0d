//! Liveness, readiness and startup probes.

use k8s_openapi::api::core::v1::{ExecAction, HTTPGetAction, Probe, TCPSocketAction};

use super::ports::number_or_name;
use super::variables::word;
use crate::reader::{Field, Table};
use crate::syntax::SOME_TEXT;

/// Only a readiness probe may ask for more than one success in a row, hence `max_successes`.
pub(crate) fn probe(field: Field<'_>, max_successes: i32) -> Option<Probe> {
    field.table(|table| {
        let mut probe = Probe {
            initial_delay_seconds: amount(table, "initial_delay|initialDelaySeconds", i32::MAX),
            timeout_seconds: amount(table, "timeout|timeoutSeconds", i32::MAX),
            period_seconds: amount(table, "period|periodSeconds", i32::MAX),
            failure_threshold: amount(table, "failure_threshold|failureThreshold", i32::MAX),
            success_threshold: amount(table, "success_threshold|successThreshold", max_successes),
            ..Default::default()
        };
        let types = &["http", "httpGet", "tcp", "tcpSocket", "exec"];
        let Some(type_) = table.require("type").and_then(|field| field.one_of(types)) else {
            table.skip_rest();
            return None;
        };
        match type_ {
            "http" | "httpGet" => probe.http_get = http(table),
            "tcp" | "tcpSocket" => {
                let port = table.require("port").and_then(number_or_name);
                probe.tcp_socket = port.map(|port| TCPSocketAction { port, host: None });
            }
            _ => probe.exec = table.require("command").map(exec),
        }
        table.without_effect("path|port|scheme|command", format_args!("on a probe of type {type_}"));
        Some(probe)
    })
}

/// The API server reads zero as "the default", so it is left out.
pub(crate) fn amount(table: &mut Table<'_>, spellings: &'static str, max: i32) -> Option<i32> {
    table.integer(spellings, 0..=max).filter(|amount| *amount > 0)
}

pub(crate) fn http(table: &mut Table<'_>) -> Option<HTTPGetAction> {
    let path = table.string("path", &SOME_TEXT);
    let scheme = table.get("scheme").and_then(|field| field.one_of(&["HTTP", "HTTPS"])).map(str::to_owned);
    let port = table.require("port").and_then(number_or_name)?;
    Some(HTTPGetAction { path, port, scheme, host: None, http_headers: None })
}

pub(crate) fn exec(command: Field<'_>) -> ExecAction {
    if command.is_empty() {
        command.refuse("needs at least one word");
    }
    ExecAction { command: Some(command.list(word)) }
}
