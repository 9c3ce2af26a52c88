//! Columns that a function or an expression computes from others.
//!
//! ```text
//! computer   calls the function, batch by batch, for the rows that have no kept result
//! kept       results that outlast a failed run
//! fill       new values for the nulls of a column that exists
//! purge      removes the kept results of deleted rows
//! ```

mod computer;
mod fill;
mod kept;
mod purge;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use colfmt_common::{Error, Result};
use colfmt_expr::{BoundExpr, SelectItem};

use self::computer::Computer;
pub(super) use self::purge::purge_results;
use super::add_columns::add;
use super::deletions::to_offsets;
use super::fragment::TableFragment;
use super::store::TableStore;
use crate::version::Version;

/// What a run does with the results that earlier runs of the same name have kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resume {
    /// Computes one batch of them again. It uses them if that is equal, and fails if not.
    #[default]
    Checked,
    /// Uses them. For a function whose results vary from call to call.
    Unchecked,
    /// Removes them.
    Restart,
}

type Progress = dyn Fn(u64, u64) -> Result<()> + Send + Sync;

/// How columns are computed. By default, nothing is kept for a later run.
#[derive(Clone, Default)]
pub struct BackfillOptions {
    batch_size: Option<usize>,
    resume: Option<(String, Resume)>,
    progress: Option<Arc<Progress>>,
}

impl BackfillOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows the function is given at a time. A fragment's last batch may have fewer.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// Keeps finished results in the table's folder until the commit, so that a later run with
    /// this `name` goes on from there. The name stands for the function: change both together.
    pub fn resume(self, name: impl Into<String>, how: Resume) -> Self {
        Self { resume: Some((name.into(), how)), ..self }
    }

    /// Calls `report` with the rows that are done, and with all rows. Its error stops the run.
    pub fn progress(self, report: impl Fn(u64, u64) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }
}

impl fmt::Debug for BackfillOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackfillOptions")
            .field("batch_size", &self.batch_size)
            .field("resume", &self.resume)
            .finish_non_exhaustive()
    }
}

impl TableStore {
    /// Adds the columns that `compute` makes of the `inputs`, batch by batch.
    pub fn add_computed_columns(
        &self,
        inputs: &[&str],
        options: &BackfillOptions,
        mut compute: impl FnMut(&RecordBatch) -> Result<RecordBatch>,
    ) -> Result<u64> {
        let (base, pending) = self.begin()?;
        let live = |fragment: &TableFragment| fragment.live_selection().map(|it| to_offsets(&it));
        Computer::new(&base, inputs, None, options, &mut compute)?.run(|computer| {
            computer.start(base.fragments(), base.rows())?;
            let schema = computer.schema(&base)?;
            add(base.clone(), pending, &schema, |fragment, file| {
                computer.results(fragment, &live(fragment)?, &mut |_, it| file.write(it.columns()))
            })
        })
    }

    /// Adds a column for each expression.
    pub fn add_expression_columns(
        &self,
        columns: &[SelectItem],
        options: &BackfillOptions,
    ) -> Result<u64> {
        let now = SystemTime::now();
        let schema = self.snapshot(&Version::Latest)?.arrow_schema().clone();
        let bind = |item: &SelectItem| match item {
            SelectItem::Expr(expr, Some(name)) => Ok((
                name.clone(),
                BoundExpr::bind(&expr.clone().at_time(now), &schema, &self.limits)?,
            )),
            _ => Err(Error::invalid("each new column needs a name, as in `price * qty AS total`")),
        };
        let columns = columns.iter().map(bind).collect::<Result<Vec<_>>>()?;
        if columns.is_empty() {
            return Err(Error::invalid("there are no columns to add"));
        }
        if let Some((name, _)) =
            columns.iter().find(|(_, expr)| matches!(expr.data_type(), DataType::Interval(_)))
        {
            let cause =
                "a Lance table cannot hold an interval; store its seconds, as in epoch(b - a)";
            return Err(Error::unsupported(cause).with_column(name));
        }
        let inputs = inputs_of(&columns, &schema);
        self.add_computed_columns(&inputs, options, |batch| evaluate(&columns, batch))
    }
}

/// The columns of `schema` that the expressions read.
fn inputs_of<'a>(columns: &[(String, BoundExpr)], schema: &'a Schema) -> Vec<&'a str> {
    let read: BTreeSet<usize> =
        columns.iter().flat_map(|(_, expr)| expr.positions()).map(|path| path[0]).collect();
    read.into_iter().map(|position| schema.field(position).name().as_str()).collect()
}

fn evaluate(columns: &[(String, BoundExpr)], batch: &RecordBatch) -> Result<RecordBatch> {
    let values = columns.iter().map(|(name, expr)| {
        Ok((expr.field(name), expr.evaluate(batch).map_err(|error| error.with_column(name))?))
    });
    let (fields, values): (Vec<_>, _) = values.collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(Schema::new(fields).into(), values)?)
}
