//! The verbs that change columns.

use clap::Args;
use colfmt::Result;

use super::{Loading, Target, report_version};

/// Add columns, by key or row for row
#[derive(Args)]
pub struct AddColumns {
    #[command(flatten)]
    loading: Loading,
    /// The columns by which rows are matched [default: their position]
    #[arg(long, value_delimiter = ',', value_name = "KEY")]
    on: Vec<String>,
}

impl AddColumns {
    pub fn run(self) -> Result<()> {
        let (table, values) = self.loading.open()?;
        let version = match self.on.is_empty() {
            true => table.add_columns(values)?,
            false => table.add_columns_on(values, &self.on)?,
        };
        report_version(version, "columns added");
        Ok(())
    }
}

/// Drop columns; their bytes stay until compact and cleanup
#[derive(Args)]
pub struct DropColumns {
    #[command(flatten)]
    target: Target,
    /// Their names; a.b is a field of a struct
    #[arg(required = true, value_delimiter = ',', value_name = "COLUMN")]
    columns: Vec<String>,
}

impl DropColumns {
    pub fn run(self) -> Result<()> {
        let version = self.target.open()?.drop_columns(&self.columns)?;
        report_version(version, &format!("dropped {}", self.columns.join(", ")));
        Ok(())
    }
}

/// Give a column another name
#[derive(Args)]
pub struct RenameColumn {
    #[command(flatten)]
    target: Target,
    /// Its name; a.b is a field of a struct
    column: String,
    /// Its new name
    new_name: String,
}

impl RenameColumn {
    pub fn run(self) -> Result<()> {
        let version = self.target.open()?.rename_column(&self.column, &self.new_name)?;
        report_version(version, &format!("renamed {} to {}", self.column, self.new_name));
        Ok(())
    }
}
