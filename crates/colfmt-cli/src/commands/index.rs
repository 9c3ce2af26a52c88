//! `colfmt index`

use std::num::NonZeroUsize;

use clap::{Args, Subcommand, ValueEnum};
use colfmt::Result;
use colfmt::search::{Metric, Tokenizer};
use colfmt::table::{IndexInfo, IndexOptions, IndexType};
use colfmt::units::parse_size;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::table::{Target, report_version};
use crate::flags::set;
use crate::terminal::{count, escape, escape_json, grouped, print};

const EXAMPLES: &str = "\
Examples:
  colfmt index create posts.lance --column vector
  colfmt index create posts.lance --column vector --type hnsw --metric cosine
  colfmt index create posts.lance --column author --type btree
  colfmt index create posts.lance --column body --type full-text --tokenizer icu
  colfmt table append posts.lance today.parquet && colfmt index extend posts.lance
  colfmt index list posts.lance
  colfmt index drop posts.lance vector_idx";

/// Manage the indexes of a Lance table
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct IndexCommand {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Create(Create),
    /// Make indexes cover the rows that came after them
    Extend {
        #[command(flatten)]
        target: Target,
        /// Which index [default: every one]
        name: Option<String>,
        #[command(flatten)]
        resources: BuildResources,
    },
    /// Print each index, and how many rows it covers
    List {
        #[command(flatten)]
        target: Target,
        /// Print one JSON object an index
        #[arg(long)]
        json: bool,
    },
    /// Make a version without an index
    Drop {
        #[command(flatten)]
        target: Target,
        /// Which index
        name: String,
    },
}

/// Index a column, for searches or for filters
#[derive(Args)]
struct Create {
    #[command(flatten)]
    target: Target,
    /// The column; a.b is a field of a struct
    #[arg(long, value_name = "NAME")]
    column: String,
    /// The type of index
    #[arg(long = "type", value_enum, default_value = "ivf-pq", value_name = "TYPE")]
    kind: IndexKind,
    /// For vectors: l2, cosine or dot [default: the column's metric so far, or else l2]
    #[arg(long)]
    metric: Option<Metric>,
    /// Its name; the column's index of that name is replaced [default: COLUMN_idx]
    #[arg(long)]
    name: Option<String>,
    /// For vectors: how many partitions it has [default: as suits the rows]
    #[arg(long, value_name = "N")]
    partitions: Option<NonZeroUsize>,
    /// For full text: a name such as icu, or settings as JSON [default: English words]
    #[arg(long, value_name = "NAME|JSON")]
    tokenizer: Option<Tokenizer>,
    /// For full text: also store where each word is, which makes phrases quicker to find
    #[arg(long)]
    positions: bool,
    #[command(flatten)]
    resources: BuildResources,
}

#[derive(Clone, Copy, ValueEnum)]
enum IndexKind {
    /// For vectors: small, and quick to build
    IvfPq,
    /// For vectors: slows less as the table grows
    Hnsw,
    /// For vectors: as ivf-pq, with whole vectors
    IvfFlat,
    /// For vectors: as ivf-pq, with a byte for each value
    IvfSq,
    /// For vectors: as hnsw, with whole vectors
    HnswFlat,
    /// For vectors: as hnsw, with short codes
    HnswPq,
    /// For filters on many different values
    Btree,
    /// For filters on few different values
    Bitmap,
    /// For filters on the items of lists
    LabelList,
    /// For keyword searches
    FullText,
}

#[derive(Args)]
struct BuildResources {
    /// About how much memory the build may take [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,
    /// How many threads work [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl IndexCommand {
    pub fn run(self) -> Result<()> {
        match self.verb {
            Verb::Create(create) => create.run(),
            Verb::Extend { target, name, resources } => extend(&target, name, &resources),
            Verb::List { target, json } => {
                let line = if json { as_json } else { describe };
                let lines = target.open()?.indexes()?.into_iter().map(|it| line(&it) + "\n");
                print(&lines.collect::<String>())
            }
            Verb::Drop { target, name } => {
                report_version(target.open()?.drop_index(&name)?, &format!("dropped {name}"));
                Ok(())
            }
        }
    }
}

impl Create {
    fn run(self) -> Result<()> {
        let kind = match self.kind {
            IndexKind::IvfPq => IndexType::IvfPq,
            IndexKind::Hnsw => IndexType::Hnsw,
            IndexKind::IvfFlat => IndexType::IvfFlat,
            IndexKind::IvfSq => IndexType::IvfSq,
            IndexKind::HnswFlat => IndexType::HnswFlat,
            IndexKind::HnswPq => IndexType::HnswPq,
            IndexKind::Btree => IndexType::BTree,
            IndexKind::Bitmap => IndexType::Bitmap,
            IndexKind::LabelList => IndexType::LabelList,
            IndexKind::FullText => IndexType::FullText,
        };
        let mut options = self.resources.options().index_type(kind).positions(self.positions);
        options = set(options, self.tokenizer, IndexOptions::tokenizer);
        options = set(options, self.metric, IndexOptions::metric);
        options = set(options, self.name, IndexOptions::name);
        options = set(options, self.partitions.map(usize::from), IndexOptions::partitions);
        let index = self.target.open()?.create_index(&self.column, options)?;
        report_version(index.version, &describe(&index));
        Ok(())
    }
}

fn extend(target: &Target, name: Option<String>, resources: &BuildResources) -> Result<()> {
    let table = target.open()?;
    let names: Vec<String> = match name {
        Some(name) => vec![name],
        None => {
            table.indexes()?.into_iter().flat_map(|it| it.index_type.and(Some(it.name))).collect()
        }
    };
    if names.is_empty() {
        crate::report("the table has no index that colfmt can extend");
    }
    for name in names {
        let index = table.extend_index(&name, resources.options())?;
        report_version(index.version, &describe(&index));
    }
    Ok(())
}

impl BuildResources {
    /// With a bar that is drawn only on a terminal, and goes when the options are dropped.
    fn options(&self) -> IndexOptions {
        let style = ProgressStyle::with_template("{msg:9} {wide_bar} {percent:>3}%, {elapsed}");
        let bar = ProgressBar::new(1).with_finish(ProgressFinish::AndClear);
        let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let options = IndexOptions::new().progress(move |stage, done, total| {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            bar.set_message(stage.to_owned());
            colfmt::interrupt::check_interrupt()
        });
        let options =
            set(options, self.memory_limit.map(|it| it as usize), IndexOptions::memory_limit);
        set(options, self.threads.map(usize::from), IndexOptions::threads)
    }
}

fn kind_name(index: &IndexInfo) -> String {
    index.index_type.map_or_else(|| index.lance_type.clone(), |kind| kind.to_string())
}

fn describe(index: &IndexInfo) -> String {
    let IndexInfo { name, column, rows_indexed, rows_unindexed, .. } = index;
    let parts = [
        Some(format!("{name} on {column}: {}", kind_name(index))),
        index.metric.map(|metric| metric.to_string()),
        Some(count(*rows_indexed, "row")),
        (*rows_unindexed > 0).then(|| format!("{} not covered", grouped(*rows_unindexed))),
        index.index_type.is_none().then(|| "not used by colfmt".into()),
        index.recall.map(|recall| format!("measured recall@10 {recall:.3}")),
    ];
    escape(&parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).into_owned()
}

fn as_json(index: &IndexInfo) -> String {
    let object = json!({
        "name": index.name,
        "column": index.column,
        "type": kind_name(index),
        "metric": index.metric.map(|metric| metric.to_string()),
        "rows_indexed": index.rows_indexed,
        "rows_unindexed": index.rows_unindexed,
    });
    escape_json(&object.to_string())
}
