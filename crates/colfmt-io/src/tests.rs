use std::io;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rand::prelude::*;

use super::coalesce::MAX_REQUEST_BYTES;
use super::prefetch::{BUDGET_BYTES, READ_AHEAD_BUDGET_BYTES};
use super::*;
use crate::traffic::IoCounter;

const MIB: u64 = 1 << 20;

/// A remote file that notes its reads. Bytes beyond `content` are whatever the buffer held.
#[derive(Default)]
struct Remote {
    content: Vec<u8>,
    size: u64,
    /// A read of this byte fails.
    broken: Option<u64>,
    /// No read but the tail's returns until so many have begun.
    together: usize,
    reads: Mutex<Vec<Range<u64>>>,
    changed: Condvar,
}

impl Remote {
    fn open(self) -> (Arc<Self>, Arc<Input>) {
        let remote = Arc::new(self);
        let (input, _) =
            Input::open(remote.clone(), (), Arc::default(), &IoCounter::default()).unwrap();
        remote.reads.lock().unwrap().clear();
        (remote, Arc::new(input))
    }

    fn wait_for(&self, done: impl Fn(&[Range<u64>]) -> bool) {
        let reads = self.reads.lock().unwrap();
        let waited =
            self.changed.wait_timeout_while(reads, Duration::from_secs(60), |reads| !done(reads));
        assert!(!waited.unwrap().1.timed_out());
    }

    /// The bytes asked for, once they are at least `least` and have had time to grow further.
    fn settled_bytes(&self, least: u64) -> u64 {
        self.wait_for(|reads| total(reads) >= least);
        std::thread::sleep(Duration::from_millis(50));
        total(&self.reads.lock().unwrap())
    }
}

impl Source for Remote {
    fn name(&self) -> &str {
        "remote"
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let range = offset..offset + out.len() as u64;
        self.reads.lock().unwrap().push(range.clone());
        self.changed.notify_all();
        self.wait_for(|reads| range.end == self.size || reads.len() >= self.together);
        if let Some(bytes) = self.content.get(offset as usize..range.end as usize) {
            out.copy_from_slice(bytes);
        }
        if self.broken.is_some_and(|byte| range.contains(&byte)) {
            Err(io::Error::other("broken"))
        } else {
            Ok(())
        }
    }

    fn is_remote(&self) -> bool {
        true
    }
}

fn total(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

fn stream(input: &Arc<Input>, range: Range<u64>, prefetcher: &Arc<Prefetcher>) -> ByteStream {
    let plan = ReadPlan { ranges: vec![range], counter: IoCounter::default() };
    input.stream(plan, prefetcher).unwrap()
}

#[test]
fn planned_and_unplanned_reads_give_the_files_bytes_and_are_all_counted() {
    let (mut rng, size) = (StdRng::seed_from_u64(5), 10 * MIB);
    let content = Vec::from_iter(0..=250).repeat(size as usize / 250);
    for _ in 0..30 {
        let (remote, input) = Remote { content: content.clone(), size, ..Remote::default() }.open();
        let (prefetcher, counter) = (Arc::default(), IoCounter::default());
        let mut cuts: Vec<u64> =
            (0..rng.random_range(2..30)).map(|_| rng.random_range(0..size)).collect();
        cuts.push(size);
        cuts.sort_unstable();
        let pieces: Vec<_> = cuts
            .windows(2)
            .map(|ends| (rng.random_range(0..3), rng.random_bool(0.7), ends[0]..ends[1]))
            .collect();
        let plan = |column| {
            let planned = pieces.iter().filter(|(its, planned, _)| *its == column && *planned);
            ReadPlan {
                ranges: planned.map(|piece| piece.2.clone()).collect(),
                counter: counter.clone(),
            }
        };
        let mut streams = input.streams((0..3).map(plan).collect(), &prefetcher).unwrap();
        for (column, _, range) in pieces {
            let middle = rng.random_range(range.start..=range.end);
            let peeked = streams[column].peek(range.start..middle, range.end).unwrap();
            assert!(peeked.starts_with(&content[range.start as usize..middle as usize]));
            let read = streams[column].read(middle..range.end, size).unwrap();
            assert!(*read == content[middle as usize..range.end as usize]);
        }
        drop(streams);
        remote.wait_for(|reads| {
            (total(reads), reads.len() as u64) == (counter.bytes(), counter.requests())
        });
    }
}

#[test]
fn far_ranges_are_requested_side_by_side() {
    let (remote, input) = Remote { size: 100 * MIB, together: 20, ..Remote::default() }.open();
    let ranges: Vec<_> = (0..20).map(|n| n * 4 * MIB..n * 4 * MIB + 100).collect();
    input.read_ranges(&ranges, &IoCounter::default(), &Arc::default()).unwrap();
    assert_eq!(total(&remote.reads.lock().unwrap()), 2000);
}

#[test]
fn the_tail_is_not_fetched_twice() {
    let (remote, input) = Remote { size: MIB, ..Remote::default() }.open();
    input.read(MIB - 1000..MIB, &IoCounter::default()).unwrap();
    assert!(remote.reads.lock().unwrap().is_empty());
}

#[test]
fn reading_ahead_stays_within_the_budget_and_ends_with_its_reader() {
    let (remote, input) = Remote { size: 1000 * MIB, ..Remote::default() }.open();
    let prefetcher = Arc::default();
    let later = stream(&input, 400 * MIB..800 * MIB, &prefetcher);
    assert!(
        remote.settled_bytes(READ_AHEAD_BUDGET_BYTES) < READ_AHEAD_BUDGET_BYTES + MAX_REQUEST_BYTES
    );

    // The part that is being decoded is read ahead even though a later one came first.
    let mut current = stream(&input, 0..400 * MIB, &prefetcher);
    current.read(0..1, 1).unwrap();
    assert!(remote.settled_bytes(BUDGET_BYTES) < BUDGET_BYTES + MAX_REQUEST_BYTES);
    current.read(8 * MIB..8 * MIB + 1, 0).unwrap();
    assert!(
        remote.settled_bytes(BUDGET_BYTES + 8 * MIB) < BUDGET_BYTES + 8 * MIB + MAX_REQUEST_BYTES
    );

    drop((later, current));
    assert!(remote.settled_bytes(0) < 2 * BUDGET_BYTES + 8 * MIB);
}

#[test]
fn a_failure_reaches_only_the_reader_of_those_bytes() {
    let (_remote, input) =
        Remote { size: 20 * MIB, broken: Some(5 * MIB), ..Remote::default() }.open();
    let mut stream = stream(&input, 0..8 * MIB, &Arc::default());
    stream.read(0..MIB, 0).unwrap();
    assert_eq!(stream.read(3 * MIB..6 * MIB, 0).unwrap_err().to_string(), "remote: broken");
}

#[test]
fn inputs_share_cached_values_while_the_file_and_the_options_are_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let cache = Arc::new(cache::Cache::default());
    let open = |options: u8| {
        let file = storage::Location::local(&path).open().unwrap();
        Input::open(file, options, cache.clone(), &IoCounter::default()).unwrap().0
    };
    std::fs::write(&path, "one").unwrap();
    let first = open(0);
    first.put_cached(1, Arc::new('a'), 4);
    first.put_private(2, Arc::new('b'), 4);
    assert_eq!(open(0).get_cached(1), Some(Arc::new('a')));
    assert_eq!(open(1).get_cached::<char>(1), None);
    assert_eq!((first.get_private(2), open(0).get_private::<char>(2)), (Some(Arc::new('b')), None));

    let modified = path.metadata().unwrap().modified().unwrap();
    std::fs::write(&path, "two").unwrap();
    std::fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(open(0).get_cached::<char>(1), None);
}
