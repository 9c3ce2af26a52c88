//! The verbs that change rows.

use clap::Args;
use colfmt::Result;
use colfmt::table::CommitSummary;

use super::{Loading, Target, report_version, with_progress};
use crate::sql::SqlParams;
use crate::terminal::{count, print};

/// Make a new table
#[derive(Args)]
#[command(mut_arg("table_branch", |arg| arg.hide(true)))]
pub struct Create {
    #[command(flatten)]
    loading: Loading,
    /// Give each row an id that it keeps when it moves, which pylance reads as _rowid
    #[arg(long)]
    stable_row_ids: bool,
}

impl Create {
    pub fn run(self) -> Result<()> {
        let target = &self.loading.target;
        let options = target.options().stable_row_ids(self.stable_row_ids);
        let table = options.create_table(&target.table, self.loading.batches()?)?;
        let rows = table.dataset_at(1)?.num_rows()?;
        report_version(1, &format!("{} added", count(rows, "row")));
        Ok(())
    }
}

/// Add rows
#[derive(Args)]
pub struct Append {
    #[command(flatten)]
    loading: Loading,
    /// Also add the columns that the table lacks
    #[arg(long)]
    merge_schema: bool,
}

impl Append {
    pub fn run(self) -> Result<()> {
        let (table, batches) = self.loading.open()?;
        match self.merge_schema {
            true => table.append_merging_schema(batches).map(report),
            false => table.append(batches).map(report),
        }
    }
}

/// Replace all rows and columns, or the rows that match, as a new version
#[derive(Args)]
pub struct Overwrite {
    #[command(flatten)]
    loading: Loading,
    /// Replace only these rows; each new row must match too
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,
    #[command(flatten)]
    params: SqlParams,
}

impl Overwrite {
    pub fn run(self) -> Result<()> {
        if let Some(text) = &self.filter {
            let filter = self.params.filter(text)?;
            let (table, batches) = self.loading.open()?;
            return table.overwrite_where(batches, filter).map(report);
        }
        let table = self.loading.target.open()?;
        let CommitSummary { version, rows_added, .. } = table.overwrite(self.loading.batches()?)?;
        report_version(version, &format!("overwritten with {}", count(rows_added, "row")));
        Ok(())
    }
}

/// Add rows, each in place of those with the same key; what they leave out keeps its value
#[derive(Args)]
pub struct Upsert {
    #[command(flatten)]
    loading: Loading,
    /// The columns that identify a row
    #[arg(long, required = true, value_delimiter = ',', value_name = "KEY")]
    on: Vec<String>,
}

impl Upsert {
    pub fn run(self) -> Result<()> {
        let table = self.loading.target.open()?;
        let source = self.loading.source_for(&table)?;
        let batches = with_progress(source.scan().batches_for_upsert()?, &source);
        table.upsert(batches, &self.on).map(report)
    }
}

#[derive(Args)]
struct Matching {
    /// Which rows, as in SQL: "lang = 'en' AND score < 0.5"; true is all of them
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    filter: String,
    #[command(flatten)]
    params: SqlParams,
}

/// Delete the rows that match
#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    matching: Matching,
    /// Only print how many rows match
    #[arg(long)]
    dry_run: bool,
}

impl Delete {
    pub fn run(self) -> Result<()> {
        let table = self.target.open()?;
        let filter = self.matching.params.filter(&self.matching.filter)?;
        if !self.dry_run {
            return table.delete(filter).map(report);
        }
        let rows = table.dataset()?.scan().filter(filter).count()?;
        print(&format!("{rows}\n"))?;
        crate::report(&format!("{} would be deleted; nothing was changed", count(rows, "row")));
        Ok(())
    }
}

/// Give the rows that match other values
#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    target: Target,
    /// The new values: "qty = qty + 1, lang = 'en'"
    #[arg(long, required = true, value_name = "A = 1")]
    set: Vec<String>,
    #[command(flatten)]
    matching: Matching,
}

impl Update {
    pub fn run(self) -> Result<()> {
        let filter = self.matching.params.filter(&self.matching.filter)?;
        let assignments = self.matching.params.assignments(&self.set)?;
        self.target.open()?.update_columns(assignments, filter).map(report)
    }
}

fn report(change: CommitSummary) {
    let CommitSummary { version, rows_added, rows_updated, rows_deleted, .. } = change;
    let counts = [(rows_added, "added"), (rows_updated, "updated"), (rows_deleted, "deleted")];
    let parts = counts.into_iter().filter(|&(rows, _)| rows > 0);
    let parts: Vec<_> = parts.map(|(rows, how)| format!("{} {how}", count(rows, "row"))).collect();
    match parts.is_empty() {
        true => crate::report(&format!("no rows changed; the table stays at version {version}")),
        false => report_version(version, &parts.join(", ")),
    }
    if change.compaction_due {
        crate::report("the table has many small fragments, which slow it; run `table compact`");
    }
}
