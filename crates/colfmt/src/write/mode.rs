//! What a write does with the rows that are there.

use std::str::FromStr;

use colfmt_table::directory::markers::Scope;

use crate::{Error, Result};

/// What a [`Writer`](super::Writer) does if its destination exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// It fails.
    #[default]
    Create,
    /// It replaces all rows. A Lance table keeps its older versions.
    Overwrite,
    /// It adds the rows to a folder or a Lance table.
    Append,
    /// It replaces those partitions of a folder that the new rows have.
    OverwritePartitions,
}

impl Mode {
    pub(super) fn scope(self) -> Scope {
        match self {
            Self::Create | Self::Overwrite => Scope::Everything,
            Self::Append => Scope::Nothing,
            Self::OverwritePartitions => Scope::Partitions,
        }
    }

    /// Whether old rows stay beside the new, which only a folder or a table allows.
    pub fn keeps_rows(self) -> bool {
        self.scope() != Scope::Everything
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "create" => Ok(Self::Create),
            "overwrite" => Ok(Self::Overwrite),
            "append" => Ok(Self::Append),
            "overwrite-partitions" => Ok(Self::OverwritePartitions),
            _ => Err(Error::invalid(format_args!(
                "the mode is create, append, overwrite-partitions or overwrite, not {name:?}"
            ))),
        }
    }
}
