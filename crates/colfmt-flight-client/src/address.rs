//! The parts of `grpc://host:port/table` and `grpc+tls://host:port/table`.

use std::net::IpAddr;
use std::path::Path;

use colfmt_common::url::{percent_decode, split_url};
use colfmt_common::{Error, Result};
use tonic::codegen::http::uri::Authority;

const DEFAULT_PORT: u16 = 8815;

/// Whether `place` is meant to name a table on a server.
pub fn is_server_url(place: &Path) -> bool {
    split_url(place).is_some_and(|(scheme, _)| scheme.to_ascii_lowercase().starts_with("grpc"))
}

#[derive(Debug, PartialEq)]
pub struct Address {
    pub is_tls: bool,
    /// An IPv6 address has its brackets.
    host: String,
    port: u16,
    pub table: String,
}

impl Address {
    /// Its errors do not repeat the `url`, which may hold a token.
    pub fn parse(url: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid(
                "a table on a server is grpc://host:port/table or grpc+tls://host:port/table",
            )
        };
        let (scheme, rest) = url.split_once("://").ok_or_else(malformed)?;
        let is_tls = match &*scheme.to_ascii_lowercase() {
            "grpc" | "grpc+tcp" => false,
            "grpc+tls" => true,
            _ => return Err(malformed()),
        };
        let (server, table) = rest.split_once('/').unwrap_or((rest, ""));
        if server.contains('@') || rest.contains(['?', '#']) {
            return Err(Error::invalid(
                "a server's URL takes no user, token or query; in a table's name, write ? as %3F \
                 and # as %23",
            ));
        }
        let server: Authority = server.parse().map_err(|_| malformed())?;
        let host = server.host();
        let port = if server == host { Some(DEFAULT_PORT) } else { server.port_u16() };
        let table = percent_decode(table.trim_end_matches('/'));
        match port.filter(|_| !host.is_empty() && !table.is_empty()) {
            Some(port) => Ok(Self { is_tls, host: host.to_owned(), port, table }),
            None => Err(malformed()),
        }
    }

    /// Whether what is sent there can be read on the way.
    pub fn is_exposed(&self) -> bool {
        let is_loopback = match self.host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback(),
            Err(_) => self.host.eq_ignore_ascii_case("localhost"),
        };
        !self.is_tls && !is_loopback
    }

    /// The server, as HTTP names it.
    pub fn origin(&self) -> String {
        format!("{}://{}:{}", if self.is_tls { "https" } else { "http" }, self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_server_and_a_table() {
        for (url, origin, table) in [
            ("grpc://localhost/a", "http://localhost:8815", "a"),
            ("GRPC+TLS://[::1]:1/a/b%20c/", "https://[::1]:1", "a/b c"),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((&*address.origin(), &*address.table), (origin, table));
        }
    }

    #[test]
    fn a_malformed_url_is_not_repeated() {
        for url in [
            "grpc://secret:1",
            "grpc://host:secret/a",
            "grpc://secret:99999/a",
            "grpc://secret@host/a",
            "grpc://host/a?token=secret",
            "grpcs://secret/a",
            "grpc:///secret",
        ] {
            assert!(!Address::parse(url).unwrap_err().to_string().contains("secret"), "{url}");
        }
    }

    #[test]
    fn only_tls_and_loopback_are_private() {
        let is_exposed =
            |server: &str| Address::parse(&format!("{server}/a")).unwrap().is_exposed();
        for server in ["grpc://127.0.0.2", "grpc://[::1]", "grpc://LocalHost", "grpc+tls://a.test"]
        {
            assert!(!is_exposed(server), "{server}");
        }
        for server in ["grpc://192.0.2.1", "grpc://127.0.0.1.test", "grpc://localhost.test"] {
            assert!(is_exposed(server), "{server}");
        }
    }
}
