//! Work that is shared out among threads.

use std::sync::Mutex;
use std::thread;

/// Calls `work` with each item, on up to `threads` threads, of which this is one.
pub fn for_each<T>(
    items: impl ExactSizeIterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) + Sync,
) {
    let threads = threads.min(items.len());
    if threads <= 1 {
        return items.for_each(work);
    }
    let queue = Mutex::new(items);
    let drain = || std::iter::from_fn(|| queue.lock().ok()?.next()).for_each(&work);
    thread::scope(|scope| {
        for _ in 1..threads {
            // The share of a thread that cannot be started falls to the others.
            let _ = thread::Builder::new().name("colfmt-vector".into()).spawn_scoped(scope, drain);
        }
        drain();
    });
}
