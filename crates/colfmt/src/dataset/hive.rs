//! Hive partitions: folders named `key=value`, whose files all have that value.
//!
//! ```text
//! lang=zh%2FTW/year=2024/a.parquet                 lang 'zh/TW', year 2024
//! lang=__HIVE_DEFAULT_PARTITION__/b.parquet        lang null, year null
//! ```

use std::fmt::Write;

use arrow_array::types::Date32Type;
use arrow_array::{ArrayRef, StringArray};
use arrow_cast::parse::Parser;
use arrow_schema::{DataType, Field};
use colfmt_scan::internal::percent_decode;

use super::conform::cast;
use crate::Result;

const NULL_MARKER: &str = "__HIVE_DEFAULT_PARTITION__";

/// A file's keys and their values, outermost first.
pub(crate) type Partition = Vec<(String, Option<String>)>;

/// The name of the folder for one value of `key`.
pub fn partition_folder(key: &str, value: Option<&str>) -> String {
    let value = match value {
        None => NULL_MARKER.to_owned(),
        Some(text) => escape(text, text == NULL_MARKER),
    };
    // Readers pass over names that start like this.
    format!("{}={value}", escape(key, key.starts_with(['_', '.'])))
}

fn escape(text: &str, also_first: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (position, character) in text.char_indices() {
        let special =
            character.is_ascii_control() || r##" "#%'*+/:<=>?[\]^`{|}~"##.contains(character);
        if special || (position == 0 && also_first) {
            let _ = write!(escaped, "%{:02X}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The partition of the file at this relative path. Of a repeated key, the innermost value counts.
pub(super) fn parse(path: &str) -> Partition {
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

/// A column for each key, in the order of first appearance.
pub(super) fn fields<'a>(partitions: impl Iterator<Item = &'a Partition>) -> Vec<Field> {
    let mut keys: Vec<(&str, Option<DataType>)> = Vec::new();
    for (key, value) in partitions.flatten() {
        let found = value.as_deref().map(plain_type);
        match keys.iter_mut().find(|(known, _)| known == key) {
            None => keys.push((key, found)),
            Some((_, known @ None)) => *known = found,
            Some((_, known)) if found.is_some() && *known != found => *known = Some(DataType::Utf8),
            Some(_) => {}
        }
    }
    let field =
        |(key, found): (&str, Option<_>)| Field::new(key, found.unwrap_or(DataType::Utf8), true);
    keys.into_iter().map(field).collect()
}

/// A type that prints the value as it was written, so that `007` stays a string.
fn plain_type(text: &str) -> DataType {
    let shape = text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    if text.parse::<i64>().is_ok_and(|number| number.to_string() == text) {
        DataType::Int64
    } else if shape.eq(*b"0000-00-00") && Date32Type::parse(text).is_some() {
        DataType::Date32
    } else {
        DataType::Utf8
    }
}

/// The value that `partition` has for `field`, as one row, unless it is null.
pub(crate) fn value(partition: &Partition, field: &Field) -> Result<Option<ArrayRef>> {
    let text =
        partition.iter().find(|(key, _)| key == field.name()).and_then(|(_, text)| text.as_deref());
    text.map(|text| cast(&StringArray::from(vec![text]), field.data_type())).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_and_value_come_back_from_their_folder() {
        assert_eq!(partition_folder("lang", Some("zh/TW")), "lang=zh%2FTW");
        for key in ["k", "_k", ".", "a=b/c"] {
            for value in [None, Some(""), Some(".."), Some("100%2F é\n=+"), Some(NULL_MARKER)] {
                let folder = partition_folder(key, value);
                assert!(!folder.contains('/') && !folder.starts_with(['_', '.']), "{folder}");
                let expected = [(key.to_owned(), value.map(str::to_owned))];
                assert_eq!(parse(&format!("plain/{folder}/x=1.parquet")), expected);
            }
        }
    }

    #[test]
    fn a_key_is_a_number_or_a_date_only_if_every_value_plainly_is() {
        let cases: [(&[&str], _); 8] = [
            (&["1", NULL_MARKER, "-20"], DataType::Int64),
            (&[NULL_MARKER, "2024-02-29"], DataType::Date32),
            (&["1", "007"], DataType::Utf8),
            (&["+1"], DataType::Utf8),
            (&["9223372036854775808"], DataType::Utf8),
            (&["2023-02-29"], DataType::Utf8),
            (&["2024-02-29", "1"], DataType::Utf8),
            (&[NULL_MARKER], DataType::Utf8),
        ];
        for (values, expected) in cases {
            let partitions: Vec<_> = values.iter().map(|v| parse(&format!("k={v}/f"))).collect();
            assert_eq!(fields(partitions.iter())[0].data_type(), &expected, "{values:?}");
        }
    }
}
