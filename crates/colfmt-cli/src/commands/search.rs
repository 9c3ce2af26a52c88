//! `colfmt search`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatchIterator;
use clap::{ArgGroup, Args};
use colfmt::search::{Match, Metric, Tokenizer};
use colfmt::{Dataset, Error, Result};

use super::cat::Format;
use crate::flags::set;
use crate::source::{AccessFlags, Int96, Query, Rows, Stored};
use crate::sql::SqlParams;

const EXAMPLES: &str = "\
Examples:
  colfmt search posts.lance --column vector --vector 0.1,-0.4,0.7 -k 5
  colfmt search shards/ --column vector --vector '[0.1, -0.4, 0.7]' --metric cosine
  colfmt search posts.lance --column vector --queries queries.jsonl --where \"lang = 'en'\" -c id
  colfmt search posts.lance --column body --text 'melting glacier' --match all
  colfmt search posts.lance --column vector --vector 0.1,-0.4,0.7 --text-column body --text glacier";

/// Print the rows that are nearest to a vector, that match some words best, or both
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(group(ArgGroup::new("query").required(true).multiple(true)))]
pub struct Search {
    #[command(flatten)]
    stored: Stored,
    #[command(flatten)]
    int96: Int96,
    /// The column of vectors, or of text where only --text is given
    #[arg(long, value_name = "NAME", required_unless_present = "text_column")]
    column: Option<String>,
    /// The query, with commas or spaces between its numbers; repeat it for a batch
    #[arg(long, value_name = "X,Y,Z", allow_hyphen_values = true, value_parser = parse_vector)]
    #[arg(group = "query", requires = "column")]
    vector: Vec<Box<[f32]>>,
    /// A text file with a batch of queries, one on each line; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["vector", "text"])]
    #[arg(group = "query", requires = "column")]
    queries: Option<PathBuf>,
    /// The words to look for; no character in them is an operator
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true, group = "query")]
    text: Option<String>,
    /// The column of text; repeat it to give a row the score of its best column
    #[arg(long, value_name = "NAME", requires = "text")]
    text_column: Vec<String>,
    /// Which of the words a row needs: any, all or phrase [default: any]
    #[arg(long = "match", value_name = "HOW", requires = "text", value_parser = parse_match)]
    matching: Option<Match>,
    /// A name such as icu, or settings as JSON [default: the index's, or else English words]
    #[arg(long, value_name = "NAME|JSON", requires = "text")]
    tokenizer: Option<Tokenizer>,
    /// With --vector and --text: the vector's share, from 0 to 1 [default: 0.5]
    #[arg(long, value_name = "SHARE")]
    weight: Option<f32>,
    /// With --vector and --text: how many rows of each ranking are fused [default: 2k + 60]
    #[arg(long, value_name = "N")]
    candidates: Option<NonZeroUsize>,
    /// How many rows to find for each query
    #[arg(short, default_value = "10", value_name = "N")]
    k: NonZeroUsize,
    /// Only among the rows that match, as in SQL: "lang = 'en' AND score > 0.5"
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,
    #[command(flatten)]
    params: SqlParams,
    /// Print only these columns before the distance or score [default: all but blobs]
    #[arg(long, short, value_name = "A,B.C")]
    columns: Vec<String>,
    /// Computed columns in place of those, as in SQL: "id, length(text) AS size"
    #[arg(long, value_name = "SQL", conflicts_with = "columns", allow_hyphen_values = true)]
    select: Vec<String>,
    /// l2, cosine or dot [default: that of the column's last index, or else l2]
    #[arg(long)]
    metric: Option<Metric>,
    /// Read every row, even those that an index covers
    #[arg(long)]
    exact: bool,
    /// How many of the index's partitions to search [default: as many as the query needs]
    #[arg(long, value_name = "N")]
    probes: Option<NonZeroUsize>,
    /// Measure N times k of the index's candidates exactly [default: as the query needs]
    #[arg(long, value_name = "N")]
    refine: Option<NonZeroUsize>,
    /// How many nodes a walk through an HNSW graph keeps in view [default: as the query needs]
    #[arg(long, value_name = "N")]
    ef: Option<NonZeroUsize>,
    /// How many threads work [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How to write the rows
    #[arg(long, short, value_enum, default_value = "table")]
    format: Format,
    /// Say on standard error how many rows go through which index
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    access: AccessFlags,
}

impl Search {
    pub fn run(self) -> Result<()> {
        let format = self.format;
        let mut out = format.stdout()?;
        let rows = self.find().inspect_err(|error| format.abort(&mut out, error))?;
        format.print(rows, out, None, &Default::default())
    }

    fn find(self) -> Result<Rows> {
        use colfmt::Search;
        let options = self.access.apply(self.stored.options(), &self.stored.paths)?;
        let dataset = self.int96.apply(options).open(self.stored.input())?;
        let mut search = self.start(&dataset)?;
        let filter = self.filter.as_deref().map(|text| self.params.filter(text)).transpose()?;
        let columns = Query { columns: self.columns, ..Query::default() }.column_names();
        search = set(search.k(self.k.get()).exact(self.exact), filter, Search::filter);
        search = set(search, columns, Search::columns);
        if !self.select.is_empty() {
            search = search.select(self.params.select(&self.select)?);
        }
        search = set(search, self.metric, Search::metric);
        search = set(search, self.probes.map(usize::from), Search::probes);
        search = set(search, self.refine.map(usize::from), Search::refine);
        search = set(search, self.ef.map(usize::from), Search::ef);
        search = set(search, self.threads.map(usize::from), Search::threads);
        search = set(search, self.matching, Search::matching);
        search = set(search, self.tokenizer, Search::tokenizer);
        search = set(search, self.weight, Search::weight);
        search = set(search, self.candidates.map(usize::from), Search::candidates);
        if self.explain {
            crate::report(&search.explain()?);
        }
        let batch = search.run()?;
        Ok(Rows {
            batches: Box::new(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())),
            total: None,
        })
    }

    /// The search for the queries, without its settings.
    fn start(&self, dataset: &Dataset) -> Result<colfmt::Search> {
        let column = self.column.as_deref().unwrap_or_default();
        let Some(text) = &self.text else {
            return Ok(match (&self.queries, &self.vector[..]) {
                (Some(path), _) => dataset.search_batch(column, read_queries(path)?),
                (None, [query]) => dataset.search(column, query),
                (None, queries) => dataset.search_batch(column, queries),
            });
        };
        let own = self.column.iter().filter(|_| self.vector.is_empty());
        let mut text_columns = own.chain(&self.text_column);
        let missing =
            || Error::invalid("with --vector, name the column of --text in --text-column");
        let first = text_columns.next().ok_or_else(missing)?;
        let search = match &self.vector[..] {
            [] => dataset.search_text(first, text),
            [query] => dataset.search_hybrid((column, query), (first, text)),
            _ => return Err(Error::invalid("with --text, give one --vector, not a batch")),
        };
        Ok(text_columns.fold(search, colfmt::Search::also_in))
    }
}

fn parse_match(name: &str) -> Result<Match, &'static str> {
    name.parse().map_err(|_| "it is any, all or phrase")
}

fn read_queries(path: &Path) -> Result<Vec<Box<[f32]>>> {
    let (name, text) = match path == Path::new("-") {
        true => ("standard input".into(), std::io::read_to_string(std::io::stdin())),
        false => (path.display().to_string(), std::fs::read_to_string(path)),
    };
    let text = text.map_err(|error| Error::from(error).with_file(&name))?;
    let parse = |(line, number): (&str, usize)| {
        let refuse =
            |cause| Error::invalid(format_args!("line {number}: {cause}")).with_file(&name);
        parse_vector(line).map_err(refuse)
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(parse).collect()
}

/// Numbers between commas or spaces, perhaps in brackets as JSON and NumPy print them.
fn parse_vector(text: &str) -> Result<Box<[f32]>, String> {
    let text = text.trim();
    let text = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let numbers: Vec<&str> = match text.contains(',') {
        true => text.split(',').map(str::trim).collect(),
        false => text.split_whitespace().collect(),
    };
    numbers.iter().map(|it| it.parse().map_err(|_| format!("{it:?} is not a number"))).collect()
}
