//! How many connections may be open, and which one makes room for another.
//!
//! Connecting needs no token. If the newest were refused, strangers could keep all others out.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::task::AtomicWaker;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tonic::transport::server::Connected;

use crate::lock;

pub struct Connections {
    limit: usize,
    open: Vec<Weak<Peer>>,
}

/// The other end of a connection.
pub struct Peer {
    pub address: Option<SocketAddr>,
    activity: Mutex<Activity>,
    is_closed: AtomicBool,
    task: AtomicWaker,
}

/// The least of these is the connection that is missed least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    requests: usize,
    was_admitted: bool,
    since: Instant,
}

/// A request that was let in, and keeps its connection open.
pub struct Admitted(Arc<Peer>);

pub struct Connection {
    socket: TcpStream,
    peer: Arc<Peer>,
}

impl Connections {
    /// At most `limit`, and half of the process's descriptors. The others are for files.
    pub fn new(limit: u16) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self { limit: (descriptors / 2).min(limit.into()) as usize, open: Vec::new() }
    }

    /// Takes a new connection, unless all are busy. It may close an idle one.
    pub fn accept(&mut self, socket: TcpStream) -> Option<Connection> {
        self.open.retain(|peer| peer.upgrade().is_some_and(|it| !it.is_closed.load(SeqCst)));
        if self.open.len() >= self.limit {
            let peers = self.open.iter().filter_map(Weak::upgrade);
            let idlest = peers.min_by_key(|peer| *lock(&peer.activity));
            idlest.filter(|peer| lock(&peer.activity).requests == 0)?.close();
        }
        let peer = Arc::new(Peer {
            address: socket.peer_addr().ok(),
            activity: Activity { requests: 0, was_admitted: false, since: Instant::now() }.into(),
            is_closed: false.into(),
            task: AtomicWaker::new(),
        });
        self.open.push(Arc::downgrade(&peer));
        Some(Connection { socket, peer })
    }
}

impl Peer {
    pub fn admit(self: &Arc<Self>) -> Admitted {
        let mut activity = lock(&self.activity);
        activity.requests += 1;
        activity.was_admitted = true;
        Admitted(self.clone())
    }

    fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.task.wake();
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        activity.requests -= 1;
        activity.since = Instant::now();
    }
}

impl Connection {
    /// The socket, unless it has to make room. The task is woken when that changes.
    fn socket(&mut self, context: &Context) -> io::Result<Pin<&mut TcpStream>> {
        self.peer.task.register(context.waker());
        match self.peer.is_closed.load(SeqCst) {
            true => Err(io::ErrorKind::ConnectionAborted.into()),
            false => Ok(Pin::new(&mut self.socket)),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.close();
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

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.get_mut().socket(context)?.poll_shutdown(context)
    }
}
