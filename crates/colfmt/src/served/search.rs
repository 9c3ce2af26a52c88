//! Searches that the server carries out.

use std::sync::Arc;

use arrow_array::RecordBatch;
use colfmt_flight_client::request::{Request, Search, TextSearch, VectorSearch, Vectors};
use colfmt_index::{SearchOptions, TextQuery, VectorQuery};
use colfmt_scan::plan::{Columns, Plan, ScanOptions, TakenRows};
use colfmt_scan::snapshot::Snapshot;

use super::columns::{Shape, requested};
use super::{ServedTable, request};
use crate::{Error, Result};

impl ServedTable {
    pub fn search(&self, options: &SearchOptions, snapshot: &Arc<Snapshot>) -> Result<RecordBatch> {
        options.check()?;
        let search = Search {
            vector: options.vector.as_ref().map(|it| vector_search(it, options)).transpose()?,
            text: options.text.as_ref().map(|it| text_search(it, options)).transpose()?,
            k: Some(options.k),
            exact: options.is_exact,
            weight: options.weight,
            candidates: options.candidates,
        };
        let answer = self.ask(Request {
            columns: options.columns.as_ref().map(|it| columns(it, snapshot)).transpose()?,
            filter: options.filter.as_ref().map(ToString::to_string),
            search: Some(search),
            ..Request::default()
        })?;
        let shape = Shape::plain(answer.schema.clone());
        let queries = options.vector.as_ref().map_or(1, |vector| vector.queries.len());
        let batches = answer.into_iter().map(|batch| shape.apply(&batch?));
        let batches = self.collect_at_most(options.k.saturating_mul(queries), batches)?;
        TakenRows::in_order(shape.schema, batches).into_widened_batch()
    }
}

fn columns(columns: &Columns, snapshot: &Arc<Snapshot>) -> Result<request::Columns> {
    // These may include the columns that a search adds.
    if let Columns::Named(names) = columns {
        return Ok(request::Columns::Named(names.clone()));
    }
    let mut options = ScanOptions::default();
    options.projection.columns = Some(columns.clone());
    Ok(requested(columns, &Plan::for_take(snapshot, &options)?).0)
}

fn vector_search(vector: &VectorQuery, options: &SearchOptions) -> Result<VectorSearch> {
    // JSON has no such numbers.
    if !vector.queries.iter().flatten().all(|value| value.is_finite()) {
        return Err(Error::invalid("the query has a NaN or an infinite value"));
    }
    let query = match &vector.queries[..] {
        [] => return Err(Error::invalid("the batch has no query")),
        [query] if !vector.is_batch => Vectors::One(query.clone()),
        queries => Vectors::Batch(queries.to_vec()),
    };
    Ok(VectorSearch {
        column: vector.column.clone(),
        query,
        metric: options.metric.map(|metric| metric.to_string()),
        probes: options.params.probes,
        refine: options.params.refine,
        ef: options.params.ef,
    })
}

fn text_search(text: &TextQuery, options: &SearchOptions) -> Result<TextSearch> {
    let tokenizer = options.tokenizer.as_ref().map(serde_json::to_string).transpose();
    Ok(TextSearch {
        columns: std::iter::once(&text.column).chain(&options.more_text_columns).cloned().collect(),
        query: text.text.clone(),
        matching: options.matching.map(|words| words.to_string()),
        tokenizer: tokenizer.map_err(Error::invalid)?,
    })
}
