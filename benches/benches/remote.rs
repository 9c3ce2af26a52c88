//! A full scan of lineitem with and without 30 ms added to each request, opening included.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use colfmt::{Dataset, Source};
use colfmt_benches::{Races, workloads};

const DELAY: Duration = Duration::from_millis(30);

/// A local file that is read as an object in a store is, so that only the delay differs.
struct Distant {
    file: File,
    delay: Duration,
}

impl Source for Distant {
    fn name(&self) -> &str {
        "distant"
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        std::thread::sleep(self.delay);
        self.file.read_exact_at(out, offset)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

fn distant(path: &Path, delay: Duration) -> Dataset {
    Dataset::open(Arc::new(Distant { file: File::open(path).unwrap(), delay })).unwrap()
}

fn rows(dataset: Dataset) -> usize {
    dataset.scan().batches().unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

fn main() {
    let mut races = Races::from_args();
    for workload in workloads().iter().filter(|workload| workload.name.starts_with("lineitem")) {
        let path = &workload.path;
        races.run(
            "delay",
            &workload.name,
            &mut [
                ("none", &mut || rows(distant(path, Duration::ZERO))),
                ("30ms", &mut || rows(distant(path, DELAY))),
                ("local", &mut || rows(Dataset::open(path).unwrap())),
            ],
        );
    }
    races.finish();
}
