//! The versions of the file format.

use std::fmt;

use colfmt_common::{Error, Result};

/// A version of the file format that can be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileVersion {
    /// Read only.
    V2_0,
    /// Written when a table has it already.
    V2_1,
    /// What new tables get.
    #[default]
    V2_2,
}

impl FileVersion {
    /// The version that a footer or a manifest's data file entry means by these numbers.
    pub fn from_numbers(major: u32, minor: u32) -> Result<Self> {
        match (major, minor) {
            (0, 3) | (2, 0) => Ok(Self::V2_0),
            (2, 1) => Ok(Self::V2_1),
            (2, 2) => Ok(Self::V2_2),
            (0, 0..=2) => Err(Self::unsupported("0.1 (legacy)")),
            _ => Err(Self::unsupported(format_args!("{major}.{minor}"))),
        }
    }

    /// The version that a manifest calls `name`, such as `2.2`.
    pub fn from_name(name: &str) -> Result<Self> {
        let known = [Self::V2_0, Self::V2_1, Self::V2_2];
        let found = known.into_iter().find(|version| version.to_string() == name);
        found.ok_or_else(|| Self::unsupported(name.escape_debug()))
    }

    /// The major and minor number, as a manifest gives them.
    pub fn numbers(self) -> (u32, u32) {
        (2, self as u32)
    }

    fn unsupported(name: impl fmt::Display) -> Error {
        Error::unsupported(format_args!(
            "Lance file version {name} is not supported; colfmt reads 2.0, 2.1 and 2.2"
        ))
    }
}

impl fmt::Display for FileVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.numbers();
        write!(f, "{major}.{minor}")
    }
}
