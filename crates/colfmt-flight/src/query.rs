//! A request as a scan, a take, a count or a search.

use std::fmt::Display;
use std::iter;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use arrow_array::{Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use colfmt::embed::splits_variant;
use colfmt::filter::{Literal, Params, SelectItem};
use colfmt::scan::Strings;
use colfmt::{Error, ErrorKind, Expr, Filter, Result, Scan, Search};
use colfmt_flight_client::request::{self, Columns, Request, Vectors};
use serde_json::Value;

use crate::grants::Grant;
use crate::tables::View;

/// Rows of a common width then fill about half of the 4 MiB that gRPC's clients take by default.
pub const BATCH_ROWS: usize = 16 << 10;
/// A scan has one more endpoint for so many rows, or for so many bytes.
const ENDPOINT_ROWS: u64 = 128 << 10;
const ENDPOINT_BYTES: u64 = 64 << 20;
const MAX_ENDPOINTS: u64 = 8;
/// A step of a take has about so many bytes, but no fewer rows than this.
const TAKE_BYTES: u64 = 64 << 20;
const MIN_TAKE_ROWS: usize = 256;
/// A search holds all of its rows at once.
const MAX_SEARCH_ROWS: usize = 100_000;

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

pub struct Query<'a> {
    request: &'a Request,
    view: &'a View,
    grant: &'a Grant,
    filter: Option<Filter>,
    computed: Option<Vec<SelectItem>>,
}

impl<'a> Query<'a> {
    pub fn new(
        request: &'a Request,
        view: &'a View,
        grant: &'a Grant,
        now: SystemTime,
    ) -> Result<Self> {
        check_combination(request)?;
        let with =
            |params: Params, (name, value)| Ok::<_, Error>(params.with(name, expr_of(value)?));
        let params = request.params.iter().try_fold(Params::new(), with)?;
        let parse =
            |sql: &str| Ok::<_, Error>(Expr::parse(sql)?.with_params(&params)?.at_time(now));
        let computed = match &request.columns {
            Some(Columns::Computed(pairs)) => {
                let item = |(name, sql): &(String, String)| match sql.trim() {
                    "*" => Ok(SelectItem::AllColumns),
                    sql => Ok((name, parse(sql)?).into()),
                };
                Some(pairs.iter().map(item).collect::<Result<_>>()?)
            }
            _ => None,
        };
        let filter = request.filter.as_deref().map(parse).transpose()?;
        let query = Self { request, view, grant, filter, computed };
        query.check_whole_variants().map(|()| query)
    }

    /// The `metadata` of a Variant alone cannot be cleared of the keys of hidden rows.
    fn check_whole_variants(&self) -> Result<()> {
        let (Some(Columns::Named(names)), Some(_)) = (&self.request.columns, &self.grant.rows)
        else {
            return Ok(());
        };
        let all = self.view.dataset.scan().schema()?;
        for name in names.iter().filter(|name| name.contains('.')) {
            // A name that only a search knows is checked there.
            let Ok(selected) = self.view.dataset.scan().columns([name]).schema() else { continue };
            let is_split = |part: &FieldRef| {
                all.field_with_name(part.name()).is_ok_and(|whole| splits_variant(whole, part))
            };
            if selected.fields().iter().any(is_split) {
                let cause = "a grant of some rows reads a Variant whole, or by a path";
                return Err(Error::invalid(cause).with_column(name));
            }
        }
        Ok(())
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        match self.request {
            Request { search: Some(search), .. } => {
                Ok(self.search(search)?.filter(false.into()).run()?.schema())
            }
            Request { count: true, .. } => self.scan().schema().map(|_| count_schema()),
            Request { rows: Some(_), .. } => Ok(self.scan().take(&[])?.schema()),
            _ => self.scan().schema(),
        }
    }

    /// How many rows it gives, if that is known without reading any.
    pub fn known_rows(&self) -> Result<Option<u64>> {
        let Request { rows, row_ranges, limit, search, count, .. } = self.request;
        Ok(match rows {
            _ if *count => Some(1),
            _ if search.is_some() || self.filter.is_some() => None,
            Some(_) if row_ranges.is_some() => None,
            Some(rows) => Some(rows.len().min(limit.unwrap_or(usize::MAX)) as u64),
            None if self.view.dataset.known_num_rows().is_some() => Some(self.scan().count()?),
            None => None,
        })
    }

    /// Into how many endpoints it is cut. Nothing that the grant hides has a say in that.
    pub fn parts(&self) -> usize {
        let Request { rows, row_ranges, limit, search, count, .. } = self.request;
        let is_whole = rows.is_none() && row_ranges.is_none() && limit.is_none();
        let is_divisible = is_whole && search.is_none() && !count && !self.grant.reads_clock();
        let Some(rows) = self.view.dataset.known_num_rows().filter(|_| is_divisible) else {
            return 1;
        };
        let mut parts = rows.div_ceil(ENDPOINT_ROWS);
        if parts < MAX_ENDPOINTS && self.grant.rows.is_none() {
            parts = parts.max(self.view.decoded_bytes().div_ceil(ENDPOINT_BYTES)).min(rows);
        }
        parts.clamp(1, MAX_ENDPOINTS) as usize
    }

    /// The schema, and the rows of one of so many `parts`.
    pub fn run(&self, part: usize, parts: usize) -> Result<(SchemaRef, Batches<'a>)> {
        let only = |batch: RecordBatch| (batch.schema(), Box::new(iter::once(Ok(batch))) as _);
        if let Some(search) = &self.request.search {
            return self.search(search)?.run().map(only);
        }
        let scan = self.scan();
        if self.request.count {
            let count = Int64Array::from(vec![scan.count()? as i64]);
            return Ok(only(RecordBatch::try_new(count_schema(), vec![Arc::new(count)])?));
        }
        if let Some(rows) = &self.request.rows {
            let limit = self.request.limit.unwrap_or(usize::MAX);
            return take(scan, rows, self.take_step(rows.len()), limit);
        }
        let schema = scan.schema()?;
        let share = if parts == 1 {
            scan
        } else if self.grant.rows.is_none() {
            scan.split(parts)?.swap_remove(part)
        } else {
            // A split would cut where the row groups end, and weigh the hidden rows.
            let rows = self.view.dataset.num_rows()?;
            let cut = |part: usize| (u128::from(rows) * part as u128 / parts as u128) as u64;
            scan.row_ranges(iter::once(cut(part)..cut(part + 1)))
        };
        let batches = share.batch_size(BATCH_ROWS).batches()?;
        Ok((schema, Box::new(batches.map(|batch| Ok(batch?)))))
    }

    /// How many of so many `rows` are taken at once.
    fn take_step(&self, rows: usize) -> usize {
        let Some(all) = self.view.dataset.known_num_rows().filter(|_| rows > MIN_TAKE_ROWS) else {
            return BATCH_ROWS;
        };
        let row_bytes = self.view.decoded_bytes() / all.max(1);
        ((TAKE_BYTES / row_bytes.max(1)) as usize).clamp(MIN_TAKE_ROWS, BATCH_ROWS)
    }

    fn scan(&self) -> Scan {
        let Request { columns, limit, row_ranges, strings, dictionaries, .. } = self.request;
        let mut scan = self.view.dataset.scan().dictionaries(dictionaries);
        if let Some(Columns::Named(names)) = columns {
            scan = scan.columns(names);
        }
        if let Some(ranges) = row_ranges {
            scan = scan.row_ranges(ranges.iter().map(|&(start, end)| start..end));
        }
        scan = set(scan, self.computed.clone(), Scan::select);
        scan = set(scan, self.filter.clone(), Scan::filter);
        scan = set(scan, *limit, Scan::limit);
        set(scan, *strings, |scan, layout| match layout {
            request::Strings::Offsets => scan.strings(Strings::Offsets),
            request::Strings::View => scan.strings(Strings::View),
        })
    }

    fn search(&self, asked: &request::Search) -> Result<Search> {
        let mut search = self.start_search(asked)?;
        if let Some(vector) = &asked.vector {
            search = set(search, parsed("metric", &vector.metric)?, Search::metric);
            search = set(search, vector.probes, Search::probes);
            search = set(search, vector.refine, Search::refine);
            search = set(search, vector.ef, Search::ef);
        }
        if let Some(text) = &asked.text {
            search = text.columns.iter().skip(1).fold(search, Search::also_in);
            search = set(search, parsed("match", &text.matching)?, Search::matching);
            search = set(search, parsed("tokenizer", &text.tokenizer)?, Search::tokenizer);
        }
        if let Some(Columns::Named(names)) = &self.request.columns {
            search = search.columns(names);
        }
        search = set(search, self.computed.clone(), Search::select);
        search = set(search, self.filter.clone(), Search::filter);
        search = set(search, asked.k, Search::k);
        search = set(search, asked.weight, Search::weight);
        search = set(search, asked.candidates, Search::candidates);
        // An index was built from all rows, which shows in what it misses and in its statistics.
        Ok(search.exact(asked.exact || self.grant.rows.is_some()))
    }

    fn start_search(&self, asked: &request::Search) -> Result<Search> {
        check_size(asked)?;
        let dataset = &self.view.dataset;
        let text = asked.text.as_ref().map(|text| match text.columns.first() {
            Some(column) => Ok((column.as_str(), text.query.as_str())),
            None => Err(Error::invalid("a search by text needs a column")),
        });
        let vector = asked.vector.as_ref().map(|vector| (vector.column.as_str(), &vector.query));
        match (vector, text.transpose()?) {
            (None, None) => Err(Error::invalid("a search needs a vector or text")),
            (None, Some((column, words))) => Ok(dataset.search_text(column, words)),
            (Some((column, Vectors::One(query))), None) => Ok(dataset.search(column, query)),
            (Some((column, Vectors::Batch(all))), None) => Ok(dataset.search_batch(column, all)),
            (Some((column, Vectors::One(query))), Some(text)) => {
                Ok(dataset.search_hybrid((column, query), text))
            }
            (Some(_), Some(_)) => Err(Error::invalid("a hybrid search takes one vector")),
        }
    }
}

/// In steps, since a short request can ask for a large row very often.
fn take(
    scan: Scan,
    rows: &[u64],
    step: usize,
    mut limit: usize,
) -> Result<(SchemaRef, Batches<'_>)> {
    let (first, rest) = rows.split_at(rows.len().min(step));
    let mut reader = scan.take(first)?;
    let schema = reader.schema();
    let mut chunks = rest.chunks(step);
    let mut next = move || loop {
        if let Some(batch) = reader.next().transpose()? {
            limit -= batch.num_rows();
            return Ok(Some(batch));
        }
        let Some(chunk) = chunks.next().filter(|_| limit > 0) else { return Ok(None) };
        reader = scan.clone().limit(limit).take(chunk)?;
    };
    Ok((schema, Box::new(iter::from_fn(move || next().transpose()))))
}

fn check_combination(request: &Request) -> Result<()> {
    let Request { rows, row_ranges, limit, strings, dictionaries, search, count, .. } = request;
    let chooses_rows = rows.is_some() || row_ranges.is_some() || limit.is_some() || *count;
    if search.is_some() && (chooses_rows || strings.is_some() || !dictionaries.is_empty()) {
        return Err(Error::invalid("a search takes only version, columns, filter and params"));
    }
    if *count && rows.is_some() {
        return Err(Error::invalid("count does not go with rows"));
    }
    Ok(())
}

fn check_size(search: &request::Search) -> Result<()> {
    let vector = search.vector.as_ref();
    let queries = match vector.map(|vector| &vector.query) {
        Some(Vectors::Batch(all)) => all.len().max(1),
        _ => 1,
    };
    let found = search.candidates.max(search.k).unwrap_or(10);
    let refined = found.saturating_mul(vector.and_then(|it| it.refine).unwrap_or(1));
    let ef = vector.and_then(|it| it.ef).unwrap_or(0);
    if found.saturating_mul(queries).max(refined).max(ef) > MAX_SEARCH_ROWS {
        let cause = format_args!("a search may look for at most {MAX_SEARCH_ROWS} rows");
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

fn count_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("count", DataType::Int64, false)]))
}

fn expr_of(value: &Value) -> Result<Expr> {
    Ok(match value {
        Value::Null => Literal::NULL.into(),
        Value::Bool(value) => (*value).into(),
        Value::Number(number) if let Some(integer) = number.as_i64() => integer.into(),
        Value::Number(number) if let Some(integer) = number.as_u64() => integer.into(),
        Value::Number(number) => number.as_f64().into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Expr::list(items.iter().map(expr_of).collect::<Result<Vec<_>>>()?),
        Value::Object(_) => return Err(Error::invalid("a parameter cannot be an object")),
    })
}

fn parsed<T: FromStr<Err: Display>>(key: &str, text: &Option<String>) -> Result<Option<T>> {
    let value = text.as_deref().map(str::parse).transpose();
    value.map_err(|error| Error::invalid(error).context(format_args!("the search's {key}")))
}

fn set<B, T>(builder: B, value: Option<T>, setter: impl Fn(B, T) -> B) -> B {
    value.into_iter().fold(builder, setter)
}
