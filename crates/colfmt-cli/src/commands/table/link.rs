//! The verbs of linked tables.

use std::path::PathBuf;

use arrow_schema::Field;
use clap::Args;
use colfmt::table::{RefreshOptions, RefreshSummary};
use colfmt::{OpenOptions, Result};

use super::{Target, report_version};
use crate::commands::convert::progress_bar;
use crate::flags::set;
use crate::source::{Int96, typed_column};
use crate::terminal::count;

/// Make a table of Parquet files where they are, without copying or changing them
#[derive(Args)]
#[command(mut_arg("table_branch", |arg| arg.hide(true)))]
pub struct Link {
    #[command(flatten)]
    target: Target,
    /// Parquet files, folders, globs or URLs; or one Delta Lake or Iceberg table
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Which version of a Delta Lake or Iceberg table [default: the latest]
    #[arg(long, value_name = "N")]
    version: Option<String>,
    /// A column's or a partition key's type, as in month=int8 or embedding=f32[256]
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed_column)]
    types: Vec<(String, Field)>,
    #[command(flatten)]
    int96: Int96,
}

impl Link {
    pub fn run(self) -> Result<()> {
        let options = self.int96.apply(self.target.options()).types(self.types);
        let options = set(options, self.version.as_deref(), OpenOptions::version);
        let linked = options.link_table(&self.target.table, self.sources)?.dataset_at(1)?;
        let files = count(linked.files().len() as u64, "file");
        report_version(1, &format!("linked {files} with {}", count(linked.num_rows()?, "row")));
        Ok(())
    }
}

/// Make a version of a linked table that has its source's new files, and not the gone ones
#[derive(Args)]
pub struct Refresh {
    #[command(flatten)]
    target: Target,
    /// Where the sources are now, or an Iceberg table's newer metadata file [default: as before]
    #[arg(value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Go on although deletions or added values are lost, or a source has no files
    #[arg(long)]
    force: bool,
    /// Files with a new time were only touched, copied or restored: keep what the table has of them
    #[arg(long)]
    touched: bool,
}

impl Refresh {
    pub fn run(self) -> Result<()> {
        let options =
            RefreshOptions::new().sources(self.sources).force(self.force).touched(self.touched);
        let done = self.target.open()?.refresh_with(options)?;
        match changes(&done)[..] {
            [] => crate::report(&format!(
                "version {} follows the source; no rows changed",
                done.version
            )),
            ref changes => report_version(done.version, &changes.join("; ")),
        }
        Ok(())
    }
}

fn changes(done: &RefreshSummary) -> Vec<String> {
    let mut changes = Vec::new();
    for (files, rows, how) in [
        (done.files_added, done.rows_added, "came in"),
        (done.files_removed, done.rows_removed, "left"),
    ] {
        match (files, rows) {
            (0, 0) => {}
            (0, _) => changes.push(format!("{} {how}", count(rows, "row"))),
            _ => changes.push(format!("{} and {} {how}", count(files, "file"), count(rows, "row"))),
        }
    }
    for (columns, how) in [
        (&done.columns_added, "new"),
        (&done.columns_removed, "dropped"),
        (&done.columns_changed, "renamed or retyped"),
    ] {
        changes.extend((!columns.is_empty()).then(|| format!("{how}: {}", columns.join(", "))));
    }
    changes
}

/// Copy a linked table's rows into it, so that it needs no source, and pylance reads it
#[derive(Args)]
pub struct Materialize {
    #[command(flatten)]
    target: Target,
}

impl Materialize {
    pub fn run(self) -> Result<()> {
        let mut bar = None;
        let done = self.target.open()?.materialize_with_progress(move |done, total| {
            bar.get_or_insert_with(|| progress_bar(Some(total))).set_position(done);
            Ok(())
        })?;
        let (rows, files) = (count(done.rows_copied, "row"), count(done.files_copied, "file"));
        match done.files_copied {
            0 => crate::report(&format!("version {} has no linked files", done.version)),
            _ => report_version(done.version, &format!("copied {rows} of {files}")),
        }
        Ok(())
    }
}
