//! The settings of a server.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use colfmt::{Error, Hint, OpenOptions, Result};

/// Takes the lines of the log.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// Starts a [`Server`](crate::Server). By default it listens on `127.0.0.1:8815`, where anyone may
/// read every table, and nobody may write.
#[derive(Clone)]
#[must_use]
pub struct ServerOptions {
    pub(crate) address: SocketAddr,
    pub(crate) grants: Option<PathBuf>,
    /// The files of the certificate and of its key.
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    is_insecure: bool,
    pub(crate) allowed: Vec<PathBuf>,
    pub(crate) open_options: OpenOptions,
    pub(crate) max_connections: u16,
    pub(crate) max_streams: u16,
    pub(crate) max_time: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) log: Log,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 8815).into(),
            grants: None,
            tls: None,
            is_insecure: false,
            allowed: Vec::new(),
            open_options: OpenOptions::new(),
            max_connections: 1024,
            max_streams: 128,
            max_time: Duration::from_secs(60 * 60),
            idle_timeout: Duration::from_secs(5 * 60),
            log: Arc::new(|_| {}),
        }
    }
}

impl ServerOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to listen. Port 0 takes a free one. Any address but loopback needs grants and TLS.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { address, ..self }
    }

    /// The file of grants, in TOML. With it, every request needs a token. Edits count at once.
    pub fn grants(self, file: impl Into<PathBuf>) -> Self {
        Self { grants: Some(file.into()), ..self }
    }

    /// The PEM files of a certificate chain and of its private key.
    pub fn tls(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { tls: Some((certificate.into(), key.into())), ..self }
    }

    /// Whether to listen beyond loopback without grants, or without TLS.
    pub fn insecure(self, is_insecure: bool) -> Self {
        Self { is_insecure, ..self }
    }

    /// One more folder or URL that symbolic links and tables may lead to.
    pub fn allow(mut self, place: impl Into<PathBuf>) -> Self {
        self.allowed.push(place.into());
        self
    }

    /// What tables are opened with: the keys of stores and of encrypted files, and limits.
    pub fn open_options(self, open_options: OpenOptions) -> Self {
        Self { open_options, ..self }
    }

    /// How many connections are open at once; by default 1,024, and never more than a third of the
    /// process's file descriptors. One more closes an idle one, a stranger's first.
    pub fn max_connections(self, max_connections: u16) -> Self {
        Self { max_connections, ..self }
    }

    /// How many requests run at once; by default 128. One more is refused. Of several tokens, each
    /// may use three quarters.
    pub fn max_streams(self, max_streams: u16) -> Self {
        Self { max_streams, ..self }
    }

    /// How long a request may take; by default an hour.
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { max_time, ..self }
    }

    /// How long a client may leave a message unread, or take to send one; by default five minutes.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Calls `write` with a line of JSON at the end of each request.
    pub fn log(self, write: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { log: Arc::new(write), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.max_connections.min(self.max_streams) == 0
            || self.max_time.min(self.idle_timeout).is_zero()
        {
            let cause = "the limits on connections, on streams and on time must be above 0";
            return Err(Error::invalid(cause));
        }
        let lacking = match (&self.grants, &self.tls) {
            _ if self.is_insecure || self.address.ip().to_canonical().is_loopback() => {
                return Ok(());
            }
            (Some(_), Some(_)) => return Ok(()),
            (Some(_), None) => "TLS",
            (None, Some(_)) => "grants",
            (None, None) => "grants and TLS",
        };
        let cause =
            format_args!("other machines can reach {}, so it needs {lacking}", self.address);
        Err(Error::invalid(cause).with_hint(Hint::new("to do without, pass", "insecure")))
    }
}

impl fmt::Debug for ServerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerOptions")
            .field("address", &self.address)
            .field("grants", &self.grants)
            .field("tls", &self.tls)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(address: &str) -> ServerOptions {
        ServerOptions::new().listen(address.parse().unwrap())
    }

    #[test]
    fn only_loopback_goes_without_grants_and_tls() {
        assert!(ServerOptions::new().address.ip().is_loopback());
        for address in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            at(address).check().unwrap();
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"] {
            let refusal = |options: ServerOptions| options.check().unwrap_err().to_string();
            assert!(refusal(at(address)).contains("needs grants and TLS"));
            assert!(refusal(at(address).grants("g")).contains("needs TLS"));
            assert!(refusal(at(address).tls("c", "k")).contains("needs grants"));
            at(address).grants("g").tls("c", "k").check().unwrap();
            at(address).insecure(true).check().unwrap();
        }
    }
}
