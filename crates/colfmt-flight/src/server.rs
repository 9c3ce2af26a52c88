//! Listening, and stopping.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use colfmt::{Error, ErrorKind, Result};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tonic::transport::{Identity, ServerTlsConfig};

use crate::ServerOptions;
use crate::connections::Connections;
use crate::folder::Folder;
use crate::gate::Gate;
use crate::grants_file::GrantsFile;
use crate::streams::Streams;
use crate::tables::Tables;
use crate::ticket::Sealer;
use crate::token::random;

/// As much as a main thread has, since expressions and schemas are walked by recursion.
const STACK_BYTES: usize = 8 << 20;
const MAX_FRAME_BYTES: u32 = 1 << 20;
const PING_INTERVAL: Duration = Duration::from_secs(60);
const TLS_HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// After a connection could not be taken, as when no descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// How long the last requests have to write their lines of the log.
const LOGGING_TIME: Duration = Duration::from_secs(2);
/// A later signal is an operator who will not wait. An earlier one is a copy: `timeout` sends two.
const REPEAT_TIME: Duration = Duration::from_secs(2);

/// What all requests share.
pub struct State {
    pub options: ServerOptions,
    pub grants: Option<GrantsFile>,
    pub tables: Tables,
    pub sealer: Sealer,
    /// A secret of this process.
    pub salt: [u8; 16],
    pub streams: Streams,
}

/// A server that has its address, and answers once it is [run](Self::run).
pub struct Server {
    runtime: Runtime,
    transport: tonic::transport::Server,
    listener: TcpListener,
    address: SocketAddr,
    state: Arc<State>,
    stop: Arc<Notify>,
    stop_now: Arc<Notify>,
}

impl ServerOptions {
    /// Checks the settings and takes the address, to serve what is in `folder`: a path or a URL.
    /// It starts a runtime of its own, so it is not for an async caller.
    pub fn bind(self, folder: impl AsRef<Path>) -> Result<Server> {
        self.check()?;
        let grants = self.grants.as_deref().map(GrantsFile::open).transpose()?;
        let tables = Tables::new(Folder::open(folder.as_ref(), &self)?);
        let transport = self.transport()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(self.max_streams.into())
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind(self.address)).map_err(|error| {
            Error::from(error).context(format_args!("cannot listen on {}", self.address))
        })?;
        let streams = Streams::new(self.max_streams);
        let state = State {
            options: self,
            grants,
            tables,
            sealer: Sealer::new()?,
            salt: random()?,
            streams,
        };
        Ok(Server {
            runtime,
            transport,
            address: listener.local_addr()?,
            listener,
            state: Arc::new(state),
            stop: Arc::default(),
            stop_now: Arc::default(),
        })
    }

    fn transport(&self) -> Result<tonic::transport::Server> {
        let transport = tonic::transport::Server::builder()
            .max_frame_size(MAX_FRAME_BYTES)
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(self.idle_timeout.max(PING_INTERVAL)));
        let Some((certificate, key)) = &self.tls else { return Ok(transport) };
        let read = |path: &Path| {
            std::fs::read(path).map_err(|error| Error::from(error).with_file(path.display()))
        };
        let identity = Identity::from_pem(read(certificate)?, read(key)?);
        let tls = ServerTlsConfig::new().identity(identity).timeout(TLS_HANDSHAKE_TIME);
        transport.tls_config(tls).map_err(|error| {
            let context = "TLS needs a certificate and its private key, both in PEM";
            Error::invalid(cause_of(&error)).context(context).with_file(certificate.display())
        })
    }
}

impl Server {
    /// Where clients find it, such as `grpc://127.0.0.1:8815`.
    pub fn url(&self) -> String {
        let scheme = if self.state.options.tls.is_some() { "grpc+tls" } else { "grpc" };
        format!("{scheme}://{}", self.address)
    }

    /// A function that makes it take no more requests, and stop when those that run have ended.
    pub fn stopper(&self) -> impl Fn() + Send + Sync + use<> {
        let stop = self.stop.clone();
        move || stop.notify_one()
    }

    /// From now on, SIGTERM and Ctrl-C stop it in that way. A second signal cuts its streams off.
    pub fn stop_on_signals(&self) -> Result<()> {
        let _entered = self.runtime.enter();
        let first = next_signal()?;
        let stop = self.stopper();
        let stop_now = self.stop_now.clone();
        self.runtime.spawn(async move {
            first.await;
            stop();
            tokio::time::sleep(REPEAT_TIME).await;
            if let Ok(second) = next_signal() {
                second.await;
                stop_now.notify_one();
            }
        });
        Ok(())
    }

    /// Answers requests until it is stopped.
    pub fn run(self) -> Result<()> {
        let Self { runtime, transport, listener, state, stop, stop_now, .. } = self;
        let outcome = runtime.block_on(async {
            tokio::select! {
                () = serve(listener, transport, state, &stop) => Ok(()),
                () = stop_now.notified() => {
                    Err(Error::new(ErrorKind::Cancelled, "the streams that ran were cut off"))
                }
            }
        });
        runtime.shutdown_timeout(LOGGING_TIME);
        outcome
    }
}

/// Takes connections until it is told to `stop`, and then waits for them and their requests.
async fn serve(
    listener: TcpListener,
    transport: tonic::transport::Server,
    state: Arc<State>,
    stop: &Notify,
) {
    let mut connections = Connections::new(state.options.max_connections);
    let mut running = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = running.join_next() => continue,
            () = stop.notified() => break,
        };
        match accepted {
            Ok((socket, address)) => {
                drop(socket.set_nodelay(true));
                if let Some(connection) = connections.accept(socket, address) {
                    running.spawn(connection.serve(transport.clone(), Gate::new(state.clone())));
                }
            }
            Err(_) => {
                connections.make_room();
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.dismiss_all();
    while running.join_next().await.is_some() {}
    drop(state.streams.take_all().await);
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server({})", self.url())
    }
}

/// It listens from the call on, and not only once it is awaited.
fn next_signal() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// tonic's own text is only "transport error".
fn cause_of(error: &tonic::transport::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
