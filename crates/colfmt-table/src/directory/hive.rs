//! Hive partitions: folders named `key=value`, whose files all have that value.
//!
//! ```text
//! lang=zh%2FTW/year=2024/a.parquet                 lang 'zh/TW', year 2024
//! lang=__HIVE_DEFAULT_PARTITION__/b.parquet        lang null, year null
//! ```

use colfmt_common::url::percent_decode;
pub use colfmt_scan::snapshot::Partition;
use percent_encoding::percent_encode_byte;

const NULL_MARKER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name of the folder for one value of `key`.
pub fn partition_folder(key: &str, value: Option<&str>) -> String {
    // DuckDB and Polars do not decode a key, so it is escaped only where it must be. A leading dot
    // or underscore would hide the folder from pyarrow.
    let key = escape(key, |position, character| match character {
        '.' | '_' => position == 0,
        '%' => percent_decode(key) != key,
        _ => r"/:=?\".contains(character),
    });
    let value = value.map_or(NULL_MARKER.to_owned(), |text| {
        escape(text, |position, character| {
            r##" "#%'*+/:<=>?[\]^`{|}~"##.contains(character)
                || (position == 0 && text == NULL_MARKER)
        })
    });
    format!("{key}={value}")
}

/// Only ASCII is ever special. Other characters stay, though URLs would encode them.
fn escape(text: &str, is_special: impl Fn(usize, char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (position, character) in text.char_indices() {
        if character.is_ascii_control() || is_special(position, character) {
            escaped.push_str(percent_encode_byte(character as u8));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The partition of the file at this relative path. Of a repeated key, the innermost value counts.
pub fn parse(path: &str) -> Partition {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let mut partition = Partition::new();
    for (key, value) in folders.filter_map(|folder| folder.split_once('=')) {
        let key = percent_decode(key);
        partition.retain(|(outer, _)| *outer != key);
        if !key.is_empty() {
            partition.push((key, (value != NULL_MARKER).then(|| percent_decode(value))));
        }
    }
    partition
}

/// Puts those of the `outer` keys that `partition` lacks before its own, and returns their number.
pub fn prepend(outer: &Partition, partition: &mut Partition) -> usize {
    let is_new = |(key, _): &&(String, _)| partition.iter().all(|(own, _)| own != key);
    let added: Partition = outer.iter().filter(is_new).cloned().collect();
    let count = added.len();
    partition.splice(..0, added);
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_and_value_come_back_from_their_folder() {
        assert_eq!(partition_folder("Order Year %", Some("zh/TW")), "Order Year %=zh%2FTW");
        for key in ["k", "_k", ".", "a=b/c", "%41", "%:"] {
            for value in [None, Some(""), Some(".."), Some("100%2F é\n=+"), Some(NULL_MARKER)] {
                let folder = partition_folder(key, value);
                assert!(!folder.contains('/') && !folder.starts_with(['.', '_']), "{folder}");
                let expected = [(key.to_owned(), value.map(str::to_owned))];
                assert_eq!(parse(&format!("plain/{folder}/x=1.parquet")), expected);
            }
        }
    }
}
