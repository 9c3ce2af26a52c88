//! Buckets on an S3 server (moto's) that lives as long as the test process.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MISSING: &str =
    "the S3 tests need a `python3` with moto on the PATH; `scripts/test` sets that up";

/// The server and its port.
static SERVER: LazyLock<Option<(Child, u16)>> = LazyLock::new(|| {
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("s3_server.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut server, mut port) = (command.spawn().ok()?, String::new());
    BufReader::new(server.stdout.take()?).read_line(&mut port).ok()?;
    Some((server, port.trim().parse().ok()?))
});

/// A new, empty bucket. The first write of a key with `answer-lost` in it takes effect, but is
/// answered with an error.
pub struct S3Bucket {
    name: String,
    port: u16,
}

impl S3Bucket {
    /// Makes the bucket, and starts the server if this is the first.
    pub fn create() -> Self {
        static BUCKETS: AtomicUsize = AtomicUsize::new(0);
        let port = SERVER.as_ref().expect(MISSING).1;
        let bucket = Self { name: format!("bucket-{}", BUCKETS.fetch_add(1, Relaxed)), port };
        bucket.request("PUT", "");
        bucket
    }

    /// The `s3://` URL of `key`.
    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// The storage options that reach it. With these, no client looks for keys anywhere else.
    pub fn options(&self) -> BTreeMap<String, String> {
        let endpoint = format!("http://127.0.0.1:{}", self.port);
        let pairs = [
            ("endpoint", &*endpoint),
            ("region", "us-east-1"),
            ("access_key_id", "test"),
            ("secret_access_key", "test"),
        ];
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }

    /// How many uploads in parts were started, and neither completed nor aborted.
    pub fn unfinished_uploads(&self) -> usize {
        self.request("GET", "?uploads").matches("<UploadId>").count()
    }

    /// How many requests it has had.
    pub fn requests(&self) -> usize {
        self.count("requests")
    }

    /// How many bytes the bodies of its answers have had.
    pub fn bytes_sent(&self) -> usize {
        self.count("bytes")
    }

    fn count(&self, what: &str) -> usize {
        self.request("GET", &format!("?count-{what}")).lines().last().unwrap().parse().unwrap()
    }

    /// Makes the empty object by which a console shows a folder.
    pub fn mark_folder(&self, folder: &str) {
        self.request("PUT", &format!("/{folder}/"));
    }

    fn request(&self, method: &str, rest: &str) -> String {
        let (mut stream, mut answer) =
            (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        let headers = "Host: 127.0.0.1\r\nContent-Length: 0\r\nConnection: close";
        write!(stream, "{method} /{}{rest} HTTP/1.1\r\n{headers}\r\n\r\n", self.name).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        answer
    }
}
