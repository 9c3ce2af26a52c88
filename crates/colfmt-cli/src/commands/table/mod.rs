//! `colfmt table`

mod branch;
mod catalog;
mod columns;
mod link;
mod rows;
mod versions;

use std::path::PathBuf;

use arrow_array::{RecordBatchIterator, RecordBatchReader};
use clap::{Args, Subcommand};
use colfmt::{Dataset, OpenOptions, Result, Table};

use super::convert::progress_bar;
use crate::source::Sources;

const EXAMPLES: &str = "\
Examples:
  colfmt table create posts.lance shards/
  colfmt table link linked.lance shards/ && colfmt table refresh linked.lance
  colfmt table append posts.lance today.parquet
  colfmt table overwrite posts.lance today.parquet --where \"day = '2026-03-02'\"
  colfmt table upsert posts.lance corrections.parquet --on id
  colfmt table delete posts.lance --where \"lang = 'xx'\" --dry-run
  colfmt table add-columns posts.lance embeddings.parquet --on id
  colfmt table log posts.lance
  colfmt cat posts.lance --version 2
  colfmt table branch posts.lance trial && colfmt cat posts.lance --branch trial
  colfmt table compact posts.lance && colfmt table cleanup posts.lance --older-than 7d";

/// Change a Lance table, and manage its versions
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct TableCommand {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Create(rows::Create),
    Link(link::Link),
    Refresh(link::Refresh),
    Materialize(link::Materialize),
    Append(rows::Append),
    Overwrite(rows::Overwrite),
    Upsert(rows::Upsert),
    Delete(rows::Delete),
    Update(rows::Update),
    AddColumns(columns::AddColumns),
    FillColumn(columns::FillColumn),
    DropColumns(columns::DropColumns),
    RenameColumn(columns::RenameColumn),
    CastColumn(columns::CastColumn),
    Log(versions::Log),
    Restore(versions::Restore),
    Tag(versions::Tag),
    Branch(branch::Branch),
    Compact(versions::Compact),
    Cleanup(versions::Cleanup),
    List(catalog::List),
    Drop(catalog::DropTable),
}

impl TableCommand {
    pub fn run(self) -> Result<()> {
        match self.verb {
            Verb::Create(verb) => verb.run(),
            Verb::Link(verb) => verb.run(),
            Verb::Refresh(verb) => verb.run(),
            Verb::Materialize(verb) => verb.run(),
            Verb::Append(verb) => verb.run(),
            Verb::Overwrite(verb) => verb.run(),
            Verb::Upsert(verb) => verb.run(),
            Verb::Delete(verb) => verb.run(),
            Verb::Update(verb) => verb.run(),
            Verb::AddColumns(verb) => verb.run(),
            Verb::FillColumn(verb) => verb.run(),
            Verb::DropColumns(verb) => verb.run(),
            Verb::RenameColumn(verb) => verb.run(),
            Verb::CastColumn(verb) => verb.run(),
            Verb::Log(verb) => verb.run(),
            Verb::Restore(verb) => verb.run(),
            Verb::Tag(verb) => verb.run(),
            Verb::Branch(verb) => verb.run(),
            Verb::Compact(verb) => verb.run(),
            Verb::Cleanup(verb) => verb.run(),
            Verb::List(verb) => verb.run(),
            Verb::Drop(verb) => verb.run(),
        }
    }
}

#[derive(Args)]
pub(super) struct Target {
    /// The table's folder or URL
    table: PathBuf,
    /// Which branch of the table [default: main]
    #[arg(id = "table_branch", long = "branch", value_name = "NAME")]
    branch: Option<String>,
}

impl Target {
    pub fn open(&self) -> Result<Table> {
        self.options().open_table(&self.table)
    }

    fn options(&self) -> OpenOptions {
        let options = crate::limits::open_options();
        crate::flags::set(options, self.branch.as_deref(), OpenOptions::branch)
    }
}

/// A table, and where its new rows or columns come from.
#[derive(Args)]
#[command(mut_arg("branch", |arg| arg.long("source-branch")))]
struct Loading {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sources: Sources,
}

impl Loading {
    /// The table, and rows for it.
    fn open(&self) -> Result<(Table, impl RecordBatchReader)> {
        let table = self.target.open()?;
        let source = self.source_for(&table)?;
        Ok((table, with_progress(source.scan().batches()?, &source)))
    }

    /// Text is read as the types that the table has.
    fn source_for(&self, table: &Table) -> Result<Dataset> {
        self.sources.open(&self.sources.options().types_of(&table.dataset()?, &[])?)
    }

    /// The rows in their own types.
    fn batches(&self) -> Result<impl RecordBatchReader + use<>> {
        let source = self.sources.open(&self.sources.options())?;
        Ok(with_progress(source.scan().batches()?, &source))
    }
}

/// It also ends the rows with an error once they turn out to be encrypted, without `--decrypt`.
fn with_progress<R: RecordBatchReader>(
    batches: R,
    source: &Dataset,
) -> impl RecordBatchReader + use<R> {
    let schema = batches.schema();
    let progress = progress_bar(source.known_num_rows());
    let source = source.clone();
    let counted = batches.map(move |batch| {
        source.options().check_source(&source)?;
        batch.inspect(|it| progress.inc(it.num_rows() as u64))
    });
    RecordBatchIterator::new(counted, schema)
}

pub(super) fn report_version(version: u64, what_happened: &str) {
    crate::report(&format!("version {version}: {what_happened}"));
}
