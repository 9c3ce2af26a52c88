//! A web server that serves byte ranges, counts them, and can be slow or faulty on request.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use bytes::Bytes;

const CHUNK_BYTES: usize = 10_000;
const MODIFIED: &str = "Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT";

/// What goes wrong with one request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The answer has this status and no body.
    Status(u16),
    /// The connection closes before the answer.
    HangUp,
    /// The connection closes in the middle of the body.
    CutShort,
}

/// It stops listening when it is dropped.
pub struct WebServer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By path and query, the content and its tag.
    files: HashMap<String, (Bytes, usize)>,
    tags: usize,
    faults: VecDeque<Fault>,
    delay: Duration,
    ignores_ranges: bool,
    sends_chunks: bool,
    bodies: Vec<usize>,
    stopped: bool,
}

impl WebServer {
    /// Listens on a free port.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !state.lock().unwrap().stopped)
            {
                let state = state.clone();
                thread::spawn(move || converse(&stream, &state));
            }
        });
        server
    }

    /// Adds or replaces a file, and returns its URL.
    pub fn put(&self, path: &str, content: Bytes) -> String {
        let mut state = self.state();
        state.tags += 1;
        let file = (content, state.tags);
        state.files.insert(format!("/{path}"), file);
        self.url(path)
    }

    /// The URL of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    /// Gives the next requests one of these faults each.
    pub fn fail(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults.extend(faults);
    }

    /// Waits so long before each answer.
    pub fn delay(&self, delay: Duration) {
        self.state().delay = delay;
    }

    /// Answers every request with the whole file, as the simplest servers do.
    pub fn ignore_ranges(&self) {
        self.state().ignores_ranges = true;
    }

    /// Sends every body in chunks, and gives no `Content-Length`.
    pub fn send_chunks(&self) {
        self.state().sends_chunks = true;
    }

    /// The size of each body since the last call.
    pub fn take_bodies(&self) -> Vec<usize> {
        std::mem::take(&mut self.state().bodies)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.state().stopped = true;
        drop(TcpStream::connect(self.address));
    }
}

impl State {
    /// The status line's end and the headers, and the body.
    fn answer(&self, path: &str, range: Option<&str>) -> (String, Bytes) {
        let Some((content, tag)) = self.files.get(path) else {
            return ("404 Missing".into(), Bytes::new());
        };
        let size = content.len();
        match range.filter(|_| !self.ignores_ranges).map(|range| parse_range(range, size)) {
            None => (format!("200 OK\r\nETag: \"{tag}\""), content.clone()),
            Some(range) if range.is_empty() => ("416 Unsatisfiable".into(), Bytes::new()),
            Some(range) => {
                let span = format!("Content-Range: bytes {}-{}/{size}", range.start, range.end - 1);
                (format!("206 Partial\r\nETag: \"{tag}\"\r\n{span}"), content.slice(range))
            }
        }
    }
}

fn parse_range(text: &str, size: usize) -> Range<usize> {
    let (first, last) = text.split_once('-').unwrap();
    let last: usize = last.parse().unwrap();
    first.parse().map_or(size.saturating_sub(last)..size, |first| first..size.min(last + 1))
}

fn converse(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    while let Some(request) = lines.next() {
        let headers: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let range = headers.iter().find_map(|header| header.strip_prefix("range: bytes="));
        let mut state = state.lock().unwrap();
        let (fault, delay) = (state.faults.pop_front(), state.delay);
        let (head, body) = match fault {
            Some(Fault::Status(status)) => (format!("{status} Fault"), Bytes::new()),
            Some(Fault::HangUp) => break,
            _ => state.answer(request.split(' ').nth(1).unwrap(), range),
        };
        let is_cut = fault == Some(Fault::CutShort);
        let sent = if request.starts_with("HEAD") { 0 } else { body.len() >> u8::from(is_cut) };
        state.bodies.push(sent);
        let sends_chunks = state.sends_chunks;
        drop(state);
        thread::sleep(delay);
        let framing = match sends_chunks {
            true => "Transfer-Encoding: chunked".to_owned(),
            false => format!("Content-Length: {}", body.len()),
        };
        stream
            .write_all(format!("HTTP/1.1 {head}\r\n{MODIFIED}\r\n{framing}\r\n\r\n").as_bytes())?;
        if sends_chunks {
            let last = (!is_cut && !request.starts_with("HEAD")).then_some(&[][..]);
            for chunk in body[..sent].chunks(CHUNK_BYTES).chain(last) {
                let size = format!("{:x}\r\n", chunk.len());
                stream.write_all(&[size.as_bytes(), chunk, b"\r\n"].concat())?;
            }
        } else {
            stream.write_all(&body[..sent])?;
        }
        if is_cut {
            break;
        }
    }
    Ok(())
}
