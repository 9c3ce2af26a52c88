//! The verbs that change columns.

use arrow_schema::DataType;
use clap::Args;
use colfmt::Result;
use colfmt::format::parse_plain_type;
use colfmt::table::{BackfillOptions, Version};

use super::{Loading, Target, report_version};
use crate::commands::convert::progress_bar;
use crate::sql::SqlParams;
use crate::terminal::count;

/// Add columns: computed, by key or row for row
#[derive(Args)]
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present("select")))]
pub struct AddColumns {
    #[command(flatten)]
    loading: Loading,
    /// Compute them from the table's columns, as in SQL: "price * qty AS total"
    #[arg(long, value_name = "SQL", conflicts_with_all = ["paths", "on", "table_version"], allow_hyphen_values = true)]
    select: Vec<String>,
    #[command(flatten)]
    params: SqlParams,
    /// The columns by which rows are matched [default: their position]
    #[arg(long, value_delimiter = ',', value_name = "KEY")]
    on: Vec<String>,
    /// The version of the table whose rows the positions are of [default: the latest]
    #[arg(long, conflicts_with = "on", value_name = "N|TAG")]
    table_version: Option<String>,
}

impl AddColumns {
    pub fn run(self) -> Result<()> {
        let version = if !self.select.is_empty() {
            let columns = self.params.select(&self.select)?;
            self.loading.target.open()?.backfill(with_bar()).add_expression_columns(columns)?
        } else {
            let (table, values) = self.loading.open()?;
            let read = self.table_version.as_deref().map_or(Version::Latest, Version::from);
            match self.on.is_empty() {
                true => table.add_columns_at(values, read)?,
                false => table.add_columns_on(values, &self.on)?,
            }
        };
        report_version(version, "columns added");
        Ok(())
    }
}

/// Compute a column's values in the rows where it is null
#[derive(Args)]
pub struct FillColumn {
    #[command(flatten)]
    target: Target,
    /// Its name
    column: String,
    /// The value, as in SQL: "length(text)"
    #[arg(value_name = "SQL", allow_hyphen_values = true)]
    value: String,
    #[command(flatten)]
    params: SqlParams,
}

impl FillColumn {
    pub fn run(self) -> Result<()> {
        let value = self.params.filter(&self.value)?;
        let table = self.target.open()?;
        let done = table.backfill(with_bar()).fill_column_by_expression(&self.column, &value)?;
        report_version(done.version, &format!("filled {}", count(done.rows_updated, "row")));
        Ok(())
    }
}

/// The bar goes when the options are dropped.
fn with_bar() -> BackfillOptions {
    let bar = std::sync::OnceLock::new();
    BackfillOptions::new().progress(move |done, total| {
        bar.get_or_init(|| progress_bar(Some(total))).set_position(done);
        Ok(())
    })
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

/// Give a column another type that holds all of its values
#[derive(Args)]
pub struct CastColumn {
    #[command(flatten)]
    target: Target,
    /// Its name; a.b is a field of a struct
    column: String,
    /// Its new type, such as int64, f64, string or f32[256]
    #[arg(value_parser = parse_plain_type, value_name = "TYPE")]
    data_type: DataType,
}

impl CastColumn {
    pub fn run(self) -> Result<()> {
        let table = self.target.open()?;
        let before = table.indexes()?;
        let version = table.cast_column(&self.column, &self.data_type)?;
        report_version(version, &format!("{} is {}", self.column, self.data_type));
        let after = table.indexes()?;
        for index in before.iter().filter(|old| after.iter().all(|new| new.name != old.name)) {
            crate::report(&format!("the index {} was dropped; build it again", index.name));
        }
        Ok(())
    }
}
