//! Loopback ports that tests cannot take from each other.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};

/// Below the ports that the kernel gives to outgoing connections.
const FIRST: u16 = 20_000;
const PAIRS: u32 = 5_000;

/// A port that stays reserved while its server is down, even against other test processes.
///
/// Ports go in pairs: holding the even one is the claim on the odd one.
pub struct Port {
    number: u16,
    _claim: TcpListener,
}

impl Port {
    /// Reserves a port on which nothing listens.
    pub fn reserve() -> Self {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        let claim_next = || {
            // Moving on each time keeps a port just released away from the next test.
            let turn = TRIED.fetch_add(1, Ordering::Relaxed);
            let even = FIRST + 2 * ((std::process::id() * 61 + turn) % PAIRS) as u16;
            let claim = bind(even)?;
            bind(even + 1).map(|_| Self { number: even + 1, _claim: claim })
        };
        (0..PAIRS).find_map(|_| claim_next()).unwrap_or_else(|| panic!("no free loopback port"))
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

/// The whole response to a plain HTTP request, or an error unless its status is 200.
pub fn http_get(port: &Port, path: &str) -> Result<String, String> {
    let (mut stream, mut response) = (TcpStream::connect(port.address()).unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: granary\r\nConnection: close\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    if response.starts_with("HTTP/1.1 200 ") { Ok(response) } else { Err(format!("{path}: {response}")) }
}
