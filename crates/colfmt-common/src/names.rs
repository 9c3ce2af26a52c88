//! Names in messages: the one that was probably meant, and the start of a long one.

use crate::Error;

/// Edit distances cost the product of two lengths, and a slip shows well before this.
const MAX_COMPARED_CHARACTERS: usize = 100;
const MAX_LISTED_NAMES: usize = 8;

/// The one of `names` that `wanted` is most likely a slip for, if any is near.
pub fn nearest_name<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| -> String {
        name.chars().take(MAX_COMPARED_CHARACTERS).flat_map(char::to_lowercase).collect()
    };
    let wanted = fold(wanted);
    let length = wanted.chars().count();
    let distance = |name: &'a str| {
        let folded = fold(name);
        let distance = strsim::osa_distance(&wanted, &folded);
        let is_part = length >= 3 && folded.contains(&wanted);
        (distance <= length.div_ceil(3) || is_part).then_some((distance, name))
    };
    names.into_iter().filter_map(distance).min_by_key(|&(distance, _)| distance).map(|(_, n)| n)
}

/// The error for a column `wanted` that is not among `names`, in the dataset called `place` if
/// that is known.
pub fn unknown_column<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
    place: Option<&str>,
) -> Error {
    let names: Vec<&str> = names.into_iter().collect();
    let advice = match nearest_name(wanted, names.iter().copied()) {
        Some(nearest) => format!("; did you mean {nearest:?}?"),
        None if names.is_empty() => String::new(),
        None => {
            let listed: Vec<_> =
                names.iter().take(MAX_LISTED_NAMES).map(|n| format!("{n:?}")).collect();
            let more = if names.len() > MAX_LISTED_NAMES { ", …" } else { "" };
            format!("; there are {}{more}", listed.join(", "))
        }
    };
    let place = place.map(|place| format!(" in {place}")).unwrap_or_default();
    Error::invalid(format_args!("no column {wanted:?}{place}{advice}"))
}

/// The first `characters` of `text`, with an ellipsis if it has more.
pub fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
