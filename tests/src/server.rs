//! `smitap serve` on a free port of loopback, and just enough of an HTTP client.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::Background;

/// Sends bytes to a server and returns all that comes back.
pub fn exchange(address: &str, request: &[u8]) -> io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(request)?;
    let mut response = String::new();
    stream.read_to_string(&mut response).map(|_| response)
}

/// The body of a successful GET.
pub fn http_get(address: &str, path: &str) -> io::Result<String> {
    let response = exchange(address, format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    match response.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.into()),
        _ => Err(io::Error::other(response)),
    }
}

/// The values of a metric's series on a page.
pub fn series_values(page: &str, name: &str) -> Vec<f64> {
    let lines = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect()
}

/// A running `smitap serve`, which ends when this is dropped.
pub struct Server {
    /// Its process.
    pub process: Background,
    /// Where it listens, as `HOST:PORT`.
    pub address: String,
}

impl Server {
    /// Runs a `smitap` command as `serve` with these arguments, and waits until it listens.
    pub fn start(mut smitap: Command, args: &[&str]) -> Self {
        let mut process = Background::spawn(
            smitap.args(["serve", "--json", "--listen", "0"]).args(args).stdout(Stdio::piped()),
        );
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().expect("a pipe"))
            .read_line(&mut line)
            .expect("the server's output");
        let address = line.split('/').nth(2).expect("the server prints its URL").into();
        Self { process, address }
    }

    /// Its page.
    pub fn scrape(&self) -> String {
        http_get(&self.address, "/metrics").expect("a scrape")
    }
}
