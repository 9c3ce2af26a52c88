//! Lance's bitmap index: each different value with the set of its rows. A label list is the same
//! for the items of lists.
//!
//! ```text
//! bitmap_page_lookup.lance   keys, bitmaps            ascending, with a null key first
//!                            lance:label_list_nulls   the global buffer with the set of null lists
//! ```
//!
//! The checksums are one for each bitmap, one for the keys, and one for the null lists.

mod id_set;
mod read;
mod write;

pub(super) use read::Bitmaps;
pub(super) use write::write;

const FILE: &str = "bitmap_page_lookup.lance";
const KEYS: &str = "keys";
const BITMAPS: &str = "bitmaps";
const NULL_LISTS_KEY: &str = "lance:label_list_nulls";
