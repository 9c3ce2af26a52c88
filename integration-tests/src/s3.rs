//! Buckets on an S3 server (moto's) that lives as long as the test process.
//!
//! `scripts/test-stores` puts another server in its place: one for S3 by `COLFMT_TEST_S3=port`, or
//! one for Azure by `COLFMT_TEST_AZURE=port?signature`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MISSING: &str =
    "the S3 tests need a `python3` with moto on the PATH; `scripts/test` sets that up";

/// moto's server and its port.
static MOTO: LazyLock<Option<(Child, u16)>> = LazyLock::new(|| {
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("s3_server.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut server, mut port) = (command.spawn().ok()?, String::new());
    BufReader::new(server.stdout.take()?).read_line(&mut port).ok()?;
    Some((server, port.trim().parse().ok()?))
});

/// A new, empty bucket. On moto's server, requests are counted, and the first write of a key with
/// `answer-lost` in it takes effect, but is answered with an error.
pub struct S3Bucket {
    name: String,
    port: u16,
    /// If it is a container of Azure, the query that lets the requests here in.
    azure_signature: Option<String>,
}

impl S3Bucket {
    /// Makes the bucket, and starts the server if this is the first.
    pub fn create() -> Self {
        static BUCKETS: AtomicUsize = AtomicUsize::new(0);
        let name = format!("bucket-{}", BUCKETS.fetch_add(1, Relaxed));
        if let Ok(server) = std::env::var("COLFMT_TEST_AZURE") {
            let (port, signature) = server.split_once('?').unwrap();
            let azure_signature = Some(signature.to_owned());
            let bucket = Self { name, port: port.parse().unwrap(), azure_signature };
            bucket.request("PUT", "?restype=container");
            return bucket;
        }
        let port = match std::env::var("COLFMT_TEST_S3") {
            Ok(port) => port.parse().unwrap(),
            Err(_) => MOTO.as_ref().expect(MISSING).1,
        };
        let bucket = Self { name, port, azure_signature: None };
        bucket.request("PUT", "");
        bucket
    }

    /// The URL of `key`.
    pub fn url(&self, key: &str) -> String {
        let scheme = if self.azure_signature.is_some() { "az" } else { "s3" };
        format!("{scheme}://{}/{key}", self.name)
    }

    /// The storage options that reach it. With these, no client looks for keys anywhere else.
    pub fn options(&self) -> BTreeMap<String, String> {
        let server = format!("http://127.0.0.1:{}", self.port);
        let account = format!("{server}/test");
        let pairs = match self.azure_signature {
            Some(_) => [
                ("endpoint", &*account),
                ("account_name", "test"),
                ("account_key", "dGVzdA=="),
                ("credential_type", "access_key"),
            ],
            None => [
                ("endpoint", &*server),
                ("region", "us-east-1"),
                ("access_key_id", "test"),
                ("secret_access_key", "test"),
            ],
        };
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }

    /// How many uploads in parts were started, and neither completed nor aborted. Azure has no such
    /// thing, and drops loose parts by itself.
    pub fn unfinished_uploads(&self) -> Option<usize> {
        let count = || self.request("GET", "?uploads").matches("<UploadId>").count();
        self.azure_signature.is_none().then(count)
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
        let headers = "Host: 127.0.0.1\r\nContent-Length: 0\r\nConnection: close\r\nx-ms-blob-type: BlockBlob";
        let mut path = format!("/{}{rest}", self.name);
        if let Some(signature) = &self.azure_signature {
            path = format!("/test{path}{}{signature}", if rest.contains('?') { '&' } else { '?' });
        }
        write!(stream, "{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 20"), "{answer}");
        answer
    }
}
