//! The categories of a Polars `Enum`, which it lists in a field's metadata and allows no others.
//!
//! ```text
//! low, high   3;low4;high
//! ```

use std::collections::{HashMap, HashSet};

use arrow_schema::{DataType, Metadata};

/// The keys of the list, in its first spelling and in the second.
pub const ENUM_KEYS: [&str; 2] = ["_PL_ENUM_VALUES", "_PL_ENUM_VALUES2"];

/// Makes `known` list the categories of `new` too. Unless both list some, it is no longer an enum.
pub fn unite_enums(known: &mut Metadata, new: &Metadata) {
    for key in ENUM_KEYS {
        let Some(listed) = known.remove(key) else { continue };
        let others = ENUM_KEYS.iter().find_map(|key| parse(new.get(key)?));
        if let Some((first, second)) = parse(&listed).zip(others) {
            known.insert(key, merge(&first, &second).into_iter().map(encode).collect::<String>());
        }
    }
}

/// Adds to the end of a list the `categories` that it lacks.
pub fn extend_enum<'a>(listed: &mut Vec<u8>, categories: impl Iterator<Item = &'a str>) {
    let Some(known) = str::from_utf8(listed).ok().and_then(parse) else { return };
    let mut known: HashSet<&str> = known.into_iter().collect();
    let mut added = String::new();
    for category in categories {
        added.extend(known.insert(category).then(|| encode(category)));
    }
    listed.extend(added.bytes());
}

/// Whether a key of a field's metadata stays after a cast. Those of Polars tell of the old type,
/// and may list its values.
pub fn outlives_cast(key: &str, to: &DataType) -> bool {
    !key.starts_with("_PL_") || matches!(to, DataType::Dictionary(_, values) if values.is_string())
}

fn encode(category: &str) -> String {
    format!("{};{category}", category.len())
}

fn parse(mut text: &str) -> Option<Vec<&str>> {
    let mut categories = Vec::new();
    while let Some((length, rest)) = text.split_once(';') {
        let category;
        (category, text) = rest.split_at_checked(length.parse().ok()?)?;
        categories.push(category);
    }
    text.is_empty().then_some(categories)
}

/// Each category that `first` lacks goes before the next one of `second` that it has.
pub(crate) fn merge<'a>(first: &[&'a str], second: &[&'a str]) -> Vec<&'a str> {
    let known: HashSet<&str> = first.iter().copied().collect();
    let mut before = HashMap::new();
    let mut waiting = Vec::new();
    for &category in second {
        if known.contains(category) {
            before.insert(category, std::mem::take(&mut waiting));
        } else {
            waiting.push(category);
        }
    }
    let placed =
        first.iter().flat_map(|&next| before.remove(next).into_iter().flatten().chain([next]));
    placed.chain(waiting).collect()
}
