//! The ways to name a version.

/// A number or a string converts to a version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// The newest.
    #[default]
    Latest,
    /// The one with this number. The first is 1 in Lance, and 0 in Delta Lake.
    Number(u64),
    /// The one that has this tag. Digits that are no tag are a number.
    Tag(String),
}

impl From<u64> for Version {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

/// Digits are a number, and anything else is a tag.
impl From<&str> for Version {
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Tag(text.to_owned()), Self::Number)
    }
}
