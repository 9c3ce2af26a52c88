//! How many connections may be open, which one makes room for another, and how one is closed.
//!
//! Connecting needs no token. If the newest were refused, strangers could keep all others out. So
//! theirs are cut. A client that has shown a token is asked to leave instead, since a request may be
//! on its way here, or the end of an answer on its way there.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tonic::codegen::tokio_stream::{self, StreamExt};
use tonic::transport::Server as Transport;
use tonic::transport::server::Connected;

use crate::gate::Gate;

/// For so long, a new connection may be that of a client which is about to show its token.
const GREETING_TIME: Duration = Duration::from_secs(2);
/// How long a client has to close its connection, once it is asked to and has no request.
const LEAVING_TIME: Duration = Duration::from_secs(20);
const MAX_LEAVING: u16 = 1024;

pub struct Connections {
    max_open: usize,
    max_leaving: usize,
    peers: Vec<Arc<Peer>>,
}

/// The other end of a connection.
pub struct Peer {
    pub address: SocketAddr,
    activity: watch::Sender<Activity>,
    task: AtomicWaker,
}

#[derive(Clone, Copy)]
struct Activity {
    phase: Phase,
    requests: usize,
    was_admitted: bool,
    /// When it connected, or its last request ended.
    since: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Open,
    Leaving,
    Closed,
}

/// A request that was let in, and keeps its connection open.
pub struct Admitted(Arc<Peer>);

pub struct Connection {
    socket: TcpStream,
    peer: Arc<Peer>,
}

impl Connections {
    /// At most `limit` that are open. With those that are leaving, they take no more than half of
    /// the process's descriptors.
    pub fn new(limit: u16) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let share = |parts: u64, most: u16| (descriptors / parts).min(most.into()) as usize;
        Self { max_open: share(3, limit), max_leaving: share(6, MAX_LEAVING), peers: Vec::new() }
    }

    /// Takes a new connection, unless there is no room and all are busy.
    pub fn accept(&mut self, socket: TcpStream, address: SocketAddr) -> Option<Connection> {
        self.peers.retain(|peer| peer.activity().phase != Phase::Closed);
        if self.in_phase(Phase::Open).count() >= self.max_open && !self.make_room() {
            return None;
        }
        let activity = Activity {
            phase: Phase::Open,
            requests: 0,
            was_admitted: false,
            since: Instant::now(),
        };
        let activity = watch::Sender::new(activity);
        let peer = Arc::new(Peer { address, activity, task: AtomicWaker::new() });
        self.peers.push(peer.clone());
        Some(Connection { socket, peer })
    }

    /// Dismisses the idle connection that is missed least, if there is one.
    pub fn make_room(&self) -> bool {
        let may_leave = self.in_phase(Phase::Leaving).count() < self.max_leaving;
        let rank = |it: Activity| match it.was_admitted {
            false if it.since.elapsed() > GREETING_TIME => Some((0, it.since)),
            true => (it.requests == 0 && may_leave).then_some((1, it.since)),
            false => Some((2, it.since)),
        };
        let ranked = self.in_phase(Phase::Open).filter_map(|it| Some((rank(it.activity())?, it)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, peer)| peer.dismiss()).is_some()
    }

    /// Their requests go on, but they make no more.
    pub fn dismiss_all(&self) {
        self.peers.iter().for_each(|peer| peer.dismiss());
    }

    fn in_phase(&self, phase: Phase) -> impl Iterator<Item = &Arc<Peer>> {
        self.peers.iter().filter(move |peer| peer.activity().phase == phase)
    }
}

impl Peer {
    pub fn admit(self: &Arc<Self>) -> Admitted {
        self.activity.send_modify(|it| (it.requests, it.was_admitted) = (it.requests + 1, true));
        Admitted(self.clone())
    }

    fn activity(&self) -> Activity {
        *self.activity.borrow()
    }

    fn dismiss(&self) {
        self.enter(if self.activity().was_admitted { Phase::Leaving } else { Phase::Closed });
    }

    fn enter(&self, phase: Phase) {
        self.activity.send_modify(|it| it.phase = it.phase.max(phase));
        self.task.wake();
    }

    async fn wait_for(&self, is_reached: impl Fn(&Activity) -> bool) {
        drop(self.activity.subscribe().wait_for(is_reached).await);
    }

    async fn close_when_overdue(&self) {
        loop {
            self.wait_for(|it| it.phase != Phase::Open && it.requests == 0).await;
            let late_request = self.wait_for(|it| it.requests > 0);
            if tokio::time::timeout(LEAVING_TIME, late_request).await.is_err() {
                return self.enter(Phase::Closed);
            }
        }
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        self.0
            .activity
            .send_modify(|it| (it.requests, it.since) = (it.requests - 1, Instant::now()));
    }
}

impl Connection {
    /// Answers its requests until it has ended. It is a server of its own, because tonic can only
    /// ask all connections of a server to leave.
    pub async fn serve(self, transport: Transport, gate: Gate) {
        let peer = self.peer.clone();
        let only = tokio_stream::once(io::Result::Ok(self)).chain(tokio_stream::pending());
        let dismissed = peer.wait_for(|it| it.phase != Phase::Open);
        tokio::select! {
            _ = transport.serve_with_incoming_shutdown(gate, only, dismissed) => {}
            () = peer.close_when_overdue() => {}
        }
    }

    /// The socket, unless it is to be cut. The task is woken when that changes.
    fn socket(&mut self, context: &Context) -> io::Result<Pin<&mut TcpStream>> {
        self.peer.task.register(context.waker());
        match self.peer.activity().phase {
            Phase::Closed => Err(io::ErrorKind::ConnectionAborted.into()),
            _ => Ok(Pin::new(&mut self.socket)),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.enter(Phase::Closed);
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Peer>;

    fn connect_info(&self) -> Arc<Peer> {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.get_mut().socket(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().socket(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().socket(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.get_mut().socket(context)?.poll_flush(context)
    }

    /// Waits for a leaving client to close its side. A closed socket would answer that client's
    /// next frame with a reset, and drop all that it has not yet sent.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.socket(context)?.poll_shutdown(context))?;
        while self.peer.activity().phase == Phase::Leaving {
            let mut ignored = [0; 1024];
            let mut ignored = ReadBuf::new(&mut ignored);
            ready!(self.socket(context)?.poll_read(context, &mut ignored))?;
            if ignored.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
