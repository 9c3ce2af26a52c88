//! The `limits` argument.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use crate::error::exception;

/// The limits that differ from their defaults, by name.
pub type Settings = BTreeMap<String, usize>;

pub fn parse(settings: Option<Settings>) -> PyResult<colfmt::Limits> {
    let mut limits = colfmt::Limits::default();
    for (name, value) in settings.unwrap_or_default() {
        limits.set(&name, value).map_err(exception)?;
    }
    Ok(limits)
}
