//! Tokio's threads are left free for other work.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use colfmt::{Bytes, Dataset, Source};

use crate::plans::events;
use crate::{answer, parquet, register, session};

/// Notes which threads read. A local page is decoded by the thread that reads it.
struct Watched {
    file: Bytes,
    readers: Mutex<Vec<ThreadId>>,
}

impl Source for Watched {
    fn name(&self) -> &str {
        "watched"
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.readers.lock().unwrap().push(thread::current().id());
        self.file.read_at(offset, out)
    }
}

#[tokio::test(flavor = "current_thread")]
async fn nothing_is_read_on_the_runtimes_only_thread() {
    let source = Arc::new(Watched { file: parquet(&events(), 1000), readers: Mutex::default() });
    let context = session();
    register(&context, "events", Dataset::open_async(source.clone()).await.unwrap());
    let opening = source.readers.lock().unwrap().len();
    let sql = "SELECT sum(id) FROM events WHERE text LIKE '% 1_'";
    assert_eq!(answer(&context, sql).await, ["145"]);
    let readers = source.readers.lock().unwrap();
    assert!(readers.len() > opening && !readers.contains(&thread::current().id()));
}
