//! The flags that choose rows and columns.

use std::num::NonZeroUsize;

use arrow_array::RecordBatchReader;
use clap::{Args, ValueEnum};
use colfmt::scan::Strings;
use colfmt::{Dataset, Result, Scan};

use crate::flags::set;
use crate::sql::SqlParams;

#[derive(Args, Default)]
pub struct Query {
    /// Only these columns, in this order; a.b is a field of a struct
    #[arg(long, short, value_name = "A,B.C")]
    pub columns: Vec<String>,
    /// Computed columns, as in SQL: "*, price * qty AS total"
    #[arg(long, value_name = "SQL", conflicts_with = "columns", allow_hyphen_values = true)]
    pub select: Vec<String>,
    /// Only the rows that match, as in SQL: "lang = 'en' AND score > 0.5"
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    #[command(flatten)]
    pub params: SqlParams,
    /// Only the rows with these numbers, counted from 0, in this order
    #[arg(long, value_delimiter = ',', value_name = "7,3,7")]
    pub rows: Option<Vec<u64>>,
    /// At most so many rows
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    /// The Arrow layout of strings and bytes [default: as stored]
    #[arg(long, value_enum, value_name = "LAYOUT")]
    pub strings: Option<StringLayout>,
    /// The most rows in a batch
    #[arg(long, value_name = "N")]
    pub batch_size: Option<NonZeroUsize>,
    /// How many threads work [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum StringLayout {
    Offsets,
    View,
}

/// The answer to a [`Query`], batch by batch.
pub struct Rows {
    pub batches: Box<dyn RecordBatchReader>,
    /// How many there would be without a limit, if that is known.
    pub total: Option<u64>,
}

impl Query {
    /// The rows and columns. [`Self::tune`] adds the rest.
    pub fn scan(&self, dataset: &Dataset) -> Result<Scan> {
        let filter = self.filter.as_deref().map(|text| self.params.filter(text)).transpose()?;
        let layout = self.strings.map(|layout| match layout {
            StringLayout::Offsets => Strings::Offsets,
            StringLayout::View => Strings::View,
        });
        let mut scan = set(dataset.scan(), self.column_names(), Scan::columns);
        if !self.select.is_empty() {
            scan = scan.select(self.params.select(&self.select)?);
        }
        scan = set(scan, filter, Scan::filter);
        scan = set(scan, self.limit, Scan::limit);
        Ok(set(scan, layout, Scan::strings))
    }

    pub fn tune(&self, scan: Scan) -> Scan {
        let scan = set(scan, self.batch_size.map(usize::from), Scan::batch_size);
        set(scan, self.threads.map(usize::from), Scan::threads)
    }

    pub fn run(&self, scan: &Scan) -> Result<Rows> {
        let batches = self.rows.as_ref().map_or_else(|| scan.batches(), |rows| scan.take(rows))?;
        let total = scan.dataset().known_num_rows().filter(|_| self.is_in_order());
        Ok(Rows { batches: Box::new(batches), total })
    }

    /// Whether the rows are the dataset's first.
    pub fn is_in_order(&self) -> bool {
        self.filter.is_none() && self.rows.is_none()
    }

    /// A comma in double quotes is part of a name.
    pub fn column_names(&self) -> Option<Vec<String>> {
        let names = self.columns.iter().flat_map(|list| {
            let mut is_quoted = false;
            list.split(move |c| {
                is_quoted ^= c == '"';
                c == ',' && !is_quoted
            })
        });
        (!self.columns.is_empty()).then(|| names.map(|name| name.trim().to_owned()).collect())
    }
}
