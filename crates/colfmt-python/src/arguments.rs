//! Python's arguments as the library's options.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use colfmt::Error;
use colfmt::format::Format;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::exception;

pub type Pairs = BTreeMap<String, String>;

/// Calls a builder's `setter` with each value that was given, which may be none.
pub fn set<B, T>(builder: B, values: impl IntoIterator<Item = T>, setter: impl Fn(B, T) -> B) -> B {
    values.into_iter().fold(builder, setter)
}

pub fn parse<T: FromStr<Err: Into<Error>>>(text: &str) -> PyResult<T> {
    text.parse().map_err(exception)
}

pub fn is_url(place: &str) -> bool {
    place.contains("://")
}

/// The value that `name` stands for.
pub fn choose<T, const N: usize>(option: &str, name: &str, choices: [(&str, T); N]) -> PyResult<T> {
    let names = choices.each_ref().map(|(known, _)| *known);
    let refused = || PyValueError::new_err(format!("{option} is one of {names:?}, not {name:?}"));
    choices
        .into_iter()
        .find(|(known, _)| *known == name)
        .map(|(_, value)| value)
        .ok_or_else(refused)
}

#[pyfunction]
pub fn parse_size(text: &str) -> PyResult<u64> {
    colfmt::units::parse_size(text).map_err(exception)
}

#[pyfunction]
pub fn parse_age(text: &str) -> PyResult<std::time::Duration> {
    colfmt::units::parse_age(text).map_err(exception)
}

#[pyfunction]
pub fn is_named(place: PathBuf, format: &str) -> PyResult<bool> {
    Ok(Format::of_name(place) == Some(parse(format)?))
}
