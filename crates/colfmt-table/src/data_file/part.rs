//! A part of a listed file. It opens the file, and translates between the table's columns and its.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::DataType;
use colfmt_common::cast::are_of_one_family;
use colfmt_common::conform::conform;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};
use colfmt_expr::bound::Origin;
use colfmt_expr::{Condition, Match, ValueStats};
use colfmt_scan::PruningStage;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{
    ColumnReader, ColumnRequest, Fragment, Part, PruneResult, RangeStats, converted,
};
use colfmt_scan::selection::Selection;

use super::MappedField;
use super::defaults::with_defaults;
use super::fragment::{DataFileFragment, OpenFile};
use super::mapping::path_at;

pub(super) struct DataFilePart {
    fragment: Arc<DataFileFragment>,
    rows: Range<usize>,
    context: Arc<ScanContext>,
    /// A failure is kept too, so that the file is not tried again for every column.
    stored: OnceLock<Result<Arc<dyn Part>>>,
}

impl DataFilePart {
    pub fn new(
        fragment: Arc<DataFileFragment>,
        rows: Range<usize>,
        context: Arc<ScanContext>,
    ) -> Self {
        Self { fragment, rows, context, stored: OnceLock::new() }
    }

    fn open(&self) -> Result<(&OpenFile, &dyn Part)> {
        let file = || self.fragment.open(&self.context.traffic.metadata);
        let part = || Ok(file()?.fragment.clone().part(self.rows.clone(), self.context.clone()));
        let part = self.stored.get_or_init(part).as_ref().map_err(Error::clone)?;
        Ok((file()?, &**part))
    }

    /// A failure is reported when the column is read.
    fn measure(&self, column: &ColumnRequest, of: fn(&dyn Part, &ColumnRequest) -> u64) -> u64 {
        self.open().map_or(1, |(file, part)| of(part, &file.request(column)))
    }

    /// `condition` for the file's own column, or else all that can be said of it.
    fn translate(&self, file: &OpenFile, condition: &Condition) -> Result<Condition, PruneResult> {
        let unknown = PruneResult::Whole(Match::Some);
        let positions = condition.operand().positions();
        let path = path_at(&self.fragment.reader.columns, positions);
        let (Some(&column), Some(path)) = (positions.first(), path) else { return Err(unknown) };
        if self.fragment.constant(column).is_some() {
            return Err(unknown);
        }
        let own = condition.for_schema(file.fragment.schema());
        if file.is_stored(column) && matches!(own.operand().origin(), Origin::Stored { .. }) {
            return match keeps_order(own.operand().stored_type(), condition.operand().stored_type())
            {
                true => Ok(own),
                false => Err(PruneResult::Missing("it is cast to another type")),
            };
        }
        if path.iter().any(|field| field.default.is_some()) {
            return Err(unknown);
        }
        let stats = ValueStats { no_values: true, no_nans: true, ..ValueStats::default() };
        Err(if condition.is_probe() {
            let ranges = vec![RangeStats { rows: 0..self.rows.len(), stats, values: None }];
            PruneResult::Stats { ranges, may_prove: true }
        } else {
            PruneResult::Whole(condition.judge(&stats))
        })
    }
}

/// Whether the bounds of `stored` values are also bounds of them as the `wanted` type.
fn keeps_order(stored: &DataType, wanted: &DataType) -> bool {
    let [stored, wanted] = [stored, wanted].map(value_type);
    let is_bytes = |it: &DataType| it.is_string() || it.is_binary();
    stored == wanted
        || stored.is_nested() && wanted.is_nested()
        || is_bytes(stored) && is_bytes(wanted)
        || stored.is_numeric() == wanted.is_numeric() && are_of_one_family(stored, wanted)
}

impl Part for DataFilePart {
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64 {
        self.measure(column, |part, column| part.decoded_bytes(column))
    }

    fn starting_points(&self, column: &ColumnRequest) -> u64 {
        // This is asked while the queue of parts is locked.
        if !self.fragment.is_open() {
            return 1;
        }
        self.measure(column, |part, column| part.starting_points(column))
    }

    fn test_cost(&self, column: &ColumnRequest) -> u64 {
        self.measure(column, |part, column| part.test_cost(column))
    }

    fn prune(
        &self,
        stage: PruningStage,
        conditions: &[&Condition],
        rows: &Selection,
    ) -> Result<Vec<PruneResult>> {
        let (file, part) = self.open()?;
        let translated: Vec<_> = conditions.iter().map(|it| self.translate(file, it)).collect();
        let asked: Vec<&Condition> = translated.iter().flatten().collect();
        let mut answers = part.prune(stage, &asked, rows)?.into_iter();
        let mut next = || answers.next().unwrap_or(PruneResult::Whole(Match::Some));
        Ok(translated.into_iter().map(|it| it.err().unwrap_or_else(&mut next)).collect())
    }

    fn without_index(&self) -> Option<Arc<dyn Part>> {
        let stored = self.stored.get()?.as_ref().ok()?.without_index()?;
        let unopened = Self::new(self.fragment.clone(), self.rows.clone(), self.context.clone());
        Some(Arc::new(Self { stored: Ok(stored).into(), ..unopened }))
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let (file, part) = self.open()?;
        for ColumnRequest { index, .. } in columns {
            let MappedField { field, default, .. } = &self.fragment.reader.columns[*index];
            let is_null = !file.is_stored(*index) && default.is_none();
            if is_null && !field.is_nullable() && self.fragment.constant(*index).is_none() {
                let error = Error::corrupt("the table allows no null in it, but the file lacks it");
                return Err(error.with_column(field.name()).with_file(self.fragment.name()));
            }
        }
        let requests: Vec<_> = columns.iter().map(|column| file.request(column)).collect();
        let readers = part.readers(&requests, selection)?.into_iter().zip(&requests).zip(columns);
        let conforming = |((stored, request), column): ((_, &ColumnRequest), &ColumnRequest)| {
            if request.field.data_type() == column.field.data_type() {
                return stored;
            }
            let fragment = self.fragment.clone();
            let field = column.field.clone();
            let index = column.index;
            converted(stored, move |stored| {
                with_defaults(stored, &fragment.reader.columns[index])
                    .and_then(|array| conform(&array, field.data_type()))
                    .map_err(|error| error.with_column(field.name()).with_file(fragment.name()))
            })
        };
        Ok(readers.map(conforming).collect())
    }
}
