//! SQL text, and the values that it is given.

use std::collections::BTreeMap;
use std::time::SystemTime;

use colfmt::Expr;
use colfmt::filter::{Column, Params, SelectItem, parse_assignments};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::exception;

/// The parameters and the time of one operation. SQL that has been given them means the same in
/// every process.
#[pyclass(module = "colfmt._native", frozen)]
pub struct SqlValues {
    params: Params,
    now: SystemTime,
}

#[pymethods]
impl SqlValues {
    #[new]
    fn new(literals: BTreeMap<String, String>) -> PyResult<Self> {
        let add = |params: Params, (name, sql): (String, String)| {
            Expr::parse(&sql).map(|value| params.with(name, value))
        };
        let params = literals.into_iter().try_fold(Params::new(), add).map_err(exception)?;
        Ok(Self { params, now: SystemTime::now() })
    }

    fn expression(&self, sql: &str) -> PyResult<Expression> {
        Expr::parse(sql).and_then(|expr| self.fill(expr)).map(Expression).map_err(exception)
    }
}

impl SqlValues {
    fn fill(&self, expr: Expr) -> colfmt::Result<Expr> {
        Ok(expr.with_params(&self.params)?.at_time(self.now))
    }

    pub fn assignments(&self, sql: &str) -> colfmt::Result<Vec<(Column, Expr)>> {
        let fill = |(column, value)| Ok((column, self.fill(value)?));
        parse_assignments(sql)?.into_iter().map(fill).collect()
    }
}

/// SQL that is parsed. It knows where its parts stood in the user's text, for errors.
#[pyclass(module = "colfmt._native", frozen, from_py_object)]
#[derive(Clone)]
pub struct Expression(pub Expr);

#[pymethods]
impl Expression {
    #[new]
    fn new(sql: &str) -> PyResult<Self> {
        Expr::parse(sql).map(Self).map_err(exception)
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.__str__(),)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

/// Names, each with its expression, or with none for all columns.
pub type ComputedColumns = Vec<(String, Option<Expression>)>;

#[derive(FromPyObject)]
pub enum Columns {
    Named(Vec<String>),
    Numbered(Vec<usize>),
    Computed(ComputedColumns),
}

pub fn select_items(columns: ComputedColumns) -> impl Iterator<Item = SelectItem> {
    columns
        .into_iter()
        .map(|(name, expr)| expr.map_or(SelectItem::AllColumns, |expr| (name, expr.0).into()))
}

/// The steps of a pyarrow expression's pickle. It is an IPC file whose schema has them as metadata,
/// in order and with repeated keys, which pyarrow does not show.
#[pyfunction]
pub fn expression_steps(file: &[u8]) -> PyResult<Vec<(String, String)>> {
    let steps = || -> Option<Vec<_>> {
        let (rest, trailer) = file.split_last_chunk()?;
        let start =
            rest.len().checked_sub(arrow_ipc::reader::read_footer_length(*trailer).ok()?)?;
        let pairs = arrow_ipc::root_as_footer(&rest[start..]).ok()?.schema()?.custom_metadata()?;
        pairs.iter().map(|pair| Some((pair.key()?.to_owned(), pair.value()?.to_owned()))).collect()
    };
    steps().ok_or_else(|| PyValueError::new_err("this is not the pickle of a pyarrow expression"))
}
