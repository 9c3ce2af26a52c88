use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use rand::prelude::*;

use super::*;
use crate::{Session, Source};

const BLOCK: usize = BLOCK_BYTES as usize;
const SEGMENT: usize = BLOCK * SEGMENT_BLOCKS as usize;

struct Remote {
    content: Bytes,
    identity: Option<&'static str>,
    fetched: AtomicUsize,
}

impl Source for Remote {
    fn name(&self) -> &str {
        "remote"
    }

    fn size(&self) -> io::Result<u64> {
        self.content.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.fetched.fetch_add(out.len(), Relaxed);
        self.content.read_at(offset, out)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn identity(&self) -> Option<String> {
        self.identity.map(str::to_owned)
    }
}

fn remote(identity: Option<&'static str>, size: usize, seed: u8) -> Arc<Remote> {
    let pattern = Vec::from_iter((0..=250).map(|byte: u8| byte ^ seed));
    let content = Bytes::from(pattern.repeat(size.div_ceil(251))).slice(..size);
    Arc::new(Remote { content, identity, fetched: 0.into() })
}

/// Opens `remote` anew and checks that range. Returns the bytes fetched, less the one for opening.
fn read(cache: &DiskCache, remote: &Arc<Remote>, range: Range<usize>) -> usize {
    let source = Session::new().disk_cache(cache.clone()).cached(remote.clone());
    let mut out = vec![0; range.len()];
    source.read_at(range.start as u64, &mut out).unwrap();
    assert!(out == remote.content[range]);
    remote.fetched.swap(0, Relaxed).saturating_sub(1)
}

fn own_folder(cache: &DiskCache) -> PathBuf {
    cache.path().join(format!("colfmt-{}", rustix::process::geteuid().as_raw()))
}

fn segments(cache: &DiskCache) -> Vec<PathBuf> {
    let names = fs::read_dir(own_folder(cache)).unwrap().map(|entry| entry.unwrap().path());
    names.filter(|it| segment::is_segment_name(it.file_name().unwrap().to_str().unwrap())).collect()
}

fn stored_bytes(cache: &DiskCache) -> u64 {
    segments(cache).iter().map(|path| path.metadata().unwrap().len()).sum()
}

#[test]
fn only_the_blocks_that_are_absent_are_fetched() {
    let home = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(home.path().join("new/cache"));
    let size = SEGMENT + BLOCK + 10;
    let file = remote(Some("a 1"), size, 0);
    assert_eq!(read(&cache, &file, SEGMENT - 5..SEGMENT + 5), 2 * BLOCK);
    assert_eq!(read(&cache, &file, SEGMENT - BLOCK..size), 10);
    assert_eq!(read(&cache, &file, 7..size), SEGMENT - BLOCK);
    assert_eq!(read(&cache, &file, 0..size), 0);
    assert_eq!(read(&cache, &remote(Some("a 2"), size, 1), 0..5), BLOCK);
    for path in segments(&cache).iter().chain([&own_folder(&cache), &cache.path]) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0);
    }
}

#[test]
fn a_source_without_a_version_is_not_kept() {
    let home = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(home.path());
    for seed in [0, 1] {
        assert_eq!(read(&cache, &remote(None, 100, seed), 0..100), 100);
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn what_is_damaged_or_foreign_is_fetched_again_and_repaired() {
    let size = 2 * BLOCK + 100;
    let stored = |file: &Arc<Remote>| {
        let home = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(home.path());
        read(&cache, file, 0..size);
        let path = segments(&cache).remove(0);
        (fs::read(&path).unwrap(), path, cache, home)
    };
    let file = remote(Some("a"), size, 0);
    let (sound, path, cache, _home) = stored(&file);
    let flipped = |at: usize| {
        let mut bytes = sound.clone();
        bytes[at] ^= 2;
        bytes
    };
    // The version, an offset, a checksum, and the content.
    let mut damaged = Vec::from([7, 8, 11, 12, BLOCK, sound.len() - 1].map(flipped));
    damaged.extend([0, 100, BLOCK, sound.len() - 1].map(|length| sound[..length].to_vec()));
    damaged.push(stored(&remote(Some("b"), size, 1)).0);
    for bytes in damaged {
        fs::write(&path, bytes).unwrap();
        assert_ne!(read(&cache, &file, 0..size), 0);
        assert_eq!(read(&cache, &file, 0..size), 0);
    }
}

#[test]
fn the_longest_unused_goes_first_and_other_files_stay() {
    let home = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(home.path()).limit(7 * BLOCK_BYTES / 2);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| remote(Some(name), BLOCK, 0));
    read(&cache, &a, 0..1);
    let name = segments(&cache)[0].file_name().unwrap().to_owned();
    let others = [home.path().join(name), own_folder(&cache).join("notes.blocks")];
    others.iter().for_each(|path| fs::write(path, vec![0; 4 * BLOCK]).unwrap());
    read(&cache, &b, 0..1);
    read(&cache, &c, 0..1);
    for path in segments(&cache) {
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(
        [&a, &c, &d, &a, &c, &b].map(|it| read(&cache, it, 0..1)),
        [0, 0, BLOCK, 0, 0, BLOCK]
    );

    fs::write(own_folder(&cache).join("usage"), [0; 16]).unwrap();
    assert_eq!(read(&cache.clone().limit(100), &a, 0..1), BLOCK);
    assert_eq!(stored_bytes(&cache), 0);
    assert!(others.iter().all(|path| path.exists()));
}

#[test]
fn readers_side_by_side_get_their_bytes_and_keep_to_the_limit() {
    let home = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(home.path()).limit(12 * BLOCK_BYTES);
    let files =
        [("a", 0), ("b", 1), ("c", 2)].map(|(name, seed)| remote(Some(name), 9 * BLOCK, seed));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (cache, files) = (&cache, &files);
            scope.spawn(move || {
                let mut rng = StdRng::seed_from_u64(seed);
                for _ in 0..40 {
                    let start = rng.random_range(0..7 * BLOCK);
                    let range = start..start + rng.random_range(0..2 * BLOCK);
                    read(cache, files.choose(&mut rng).unwrap(), range);
                    let folder = cache.folder().unwrap();
                    let _no_writes = folder.writer().unwrap();
                    assert!(stored_bytes(cache) <= cache.limit);
                }
            });
        }
    });
}

#[test]
fn a_folder_that_is_not_private_is_refused() {
    let failure = |cache: &DiskCache| {
        let source = Session::new().disk_cache(cache.clone()).cached(remote(Some("a"), 9, 0));
        source.size().unwrap_err().to_string()
    };
    let home = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(home.path());
    fs::create_dir(own_folder(&cache)).unwrap();
    fs::set_permissions(own_folder(&cache), fs::Permissions::from_mode(0o750)).unwrap();
    assert!(failure(&cache).contains("closed to others"));

    fs::remove_dir(own_folder(&cache)).unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    symlink(elsewhere.path(), own_folder(&cache)).unwrap();
    assert!(failure(&cache).contains("the cache"));
    assert!(failure(&DiskCache::new("s3://bucket/cache")).contains("on a local disk"));
}
