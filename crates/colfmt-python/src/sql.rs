//! SQL text, and the values that it is given.

use std::collections::BTreeMap;
use std::time::SystemTime;

use colfmt::Expr;
use colfmt::filter::{Params, SelectItem, parse_assignments};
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

    fn expression(&self, sql: &str) -> PyResult<String> {
        Expr::parse(sql).and_then(|expr| self.fill(expr)).map_err(exception)
    }

    fn assignments(&self, sql: &str) -> PyResult<String> {
        let fill = |(column, value)| Ok(format!("{column} = {}", self.fill(value)?));
        let all = parse_assignments(sql)
            .and_then(|all| all.into_iter().map(fill).collect::<Result<Vec<_>, _>>());
        Ok(all.map_err(exception)?.join(", "))
    }
}

impl SqlValues {
    fn fill(&self, expr: Expr) -> colfmt::Result<String> {
        Ok(expr.with_params(&self.params)?.at_time(self.now).to_string())
    }
}

#[derive(FromPyObject)]
pub enum Columns {
    Named(Vec<String>),
    Numbered(Vec<usize>),
    /// Names, each with its SQL.
    Computed(Vec<(String, String)>),
}

pub fn select_items(columns: Vec<(String, String)>) -> PyResult<Vec<SelectItem>> {
    let item = |(name, sql): (String, String)| match sql.as_str() {
        "*" => Ok(SelectItem::AllColumns),
        _ => Ok((name, Expr::parse(&sql).map_err(exception)?).into()),
    };
    columns.into_iter().map(item).collect()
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
