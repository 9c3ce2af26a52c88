//! What a write does with the rows that are there.

use colfmt_table::directory::markers::Scope;
use strum::EnumString;

use crate::Error;

/// What a [`Writer`](super::Writer) does if its destination exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "kebab-case", parse_err_ty = Error, parse_err_fn = unknown_mode)]
#[non_exhaustive]
pub enum Mode {
    /// It fails.
    #[default]
    Create,
    /// It replaces all rows. A table keeps its older versions.
    Overwrite,
    /// It adds the rows to a folder or a table.
    Append,
    /// It replaces those partitions of a folder or a Delta Lake table that the new rows have.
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

fn unknown_mode(name: &str) -> Error {
    let modes = "create, append, overwrite-partitions or overwrite";
    Error::invalid(format_args!("the mode is {modes}, not {name:?}"))
}
