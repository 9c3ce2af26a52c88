//! A plain folder of data files.

pub mod hive;
pub mod keys;
pub mod listing;
pub mod markers;
mod stable_listing;

/// A path's folder, which is empty or ends in a slash, and its last part.
pub fn split_name(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}
