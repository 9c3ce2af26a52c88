//! `colfmt serve`

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use colfmt::units::parse_age;
use colfmt::{Error, Result};
use colfmt_flight::{ServerOptions, Token};

use crate::flags::set;
use crate::keys::KeyFlags;
use crate::terminal::escape_json;
use crate::{limits, report};

const EXAMPLES: &str = "\
Examples:
  colfmt serve lake/
  colfmt serve token
  colfmt serve s3://bucket/lake --grants grants.toml
  colfmt serve lake/ --listen 0.0.0.0:8815 --grants grants.toml --tls-cert cert.pem --tls-key key.pem

The address is the first line of standard output. Standard error has a line of JSON for each request.";

/// Serve the datasets and tables in a folder over Arrow Flight
#[derive(Args)]
#[command(after_help = EXAMPLES, subcommand_negates_reqs = true)]
#[command(override_usage = "colfmt serve [OPTIONS] <FOLDER>\n       colfmt serve token")]
pub struct Serve {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// A folder, or a URL in a store. Each file and folder in it is a table
    #[arg(required = true)]
    folder: Option<PathBuf>,
    /// Where to listen; port 0 takes a free one [default: 127.0.0.1:8815]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// A TOML file that says what each token may do [default: anyone reads, nobody writes]
    #[arg(long, value_name = "FILE")]
    grants: Option<PathBuf>,
    /// The certificate chain for TLS, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without grants, or without TLS
    #[arg(long)]
    insecure: bool,
    /// A place outside the folder that symbolic links and tables may lead to; can be repeated
    #[arg(long, value_name = "PLACE")]
    allow: Vec<PathBuf>,
    /// How many connections are open at once; one more closes an idle one [default: 1024]
    #[arg(long, value_name = "N")]
    max_connections: Option<u16>,
    /// How many requests run at once [default: 128]
    #[arg(long, value_name = "N")]
    max_streams: Option<u16>,
    /// How long a request may take [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_age)]
    max_time: Option<Duration>,
    /// How long a client may leave a message unread, or take to send one [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_age)]
    idle_timeout: Option<Duration>,
}

#[derive(Subcommand)]
enum Verb {
    /// Make a token, and a grant for it that has no tables yet
    Token,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let (None, Some(folder)) = (&self.verb, &self.folder) else { return print_token() };
        let keys = KeyFlags::chosen().and_then(|flags| flags.keys.as_deref());
        keys.map_or(Ok(()), |keys| check_not_served(keys, folder))?;
        let mut options = ServerOptions::new()
            .open_options(limits::open_options())
            .insecure(self.insecure)
            // One write, so that the lines of several requests do not mix.
            .log(|line| {
                drop(io::stderr().write_all(format!("{}\n", escape_json(line)).as_bytes()))
            });
        options = set(options, self.listen, ServerOptions::listen);
        options = set(options, self.grants, ServerOptions::grants);
        options =
            set(options, self.tls_cert.zip(self.tls_key), |it, (cert, key)| it.tls(cert, key));
        options = set(options, self.allow, ServerOptions::allow);
        options = set(options, self.max_connections, ServerOptions::max_connections);
        options = set(options, self.max_streams, ServerOptions::max_streams);
        options = set(options, self.max_time, ServerOptions::max_time);
        options = set(options, self.idle_timeout, ServerOptions::idle_timeout);
        let server = options.bind(folder)?;
        server.stop_on_signals()?;
        writeln!(io::stdout(), "{}", server.url())?;
        server.run()
    }
}

fn print_token() -> Result<()> {
    let token = Token::generate()?;
    writeln!(io::stdout(), "{}", token.secret())?;
    report(
        "This token is not stored anywhere. Add its hash to the grants file, and name its tables:",
    );
    for line in ["", "[[grant]]", &format!("token_sha256 = \"{}\"", token.sha256()), "tables = []"]
    {
        report(line);
    }
    Ok(())
}

/// A folder that holds the keys would be served as a table of JSON.
fn check_not_served(keys: &Path, folder: &Path) -> Result<()> {
    match (keys.canonicalize(), folder.canonicalize()) {
        (Ok(keys), Ok(folder)) if keys.starts_with(&folder) => {
            Err(Error::invalid("the file of --keys lies in the folder that is served; move it out"))
        }
        _ => Ok(()),
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let found = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.ok_or_else(|| Error::invalid("an address looks like 127.0.0.1:8815, or localhost:8815"))
}
