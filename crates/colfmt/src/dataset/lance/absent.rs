//! What stands in for Lance without the `lance` feature: an error that names the feature.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_io::storage::Location;
use colfmt_scan::check::Problem;
use colfmt_scan::fragment::Fragment;
use colfmt_scan::summary::TableSummary;

use super::Member;
use super::open::Opener;
use crate::{Error, Result, Source};

pub(crate) enum OpenTable {}

impl OpenTable {
    pub fn name(&self) -> String {
        match *self {}
    }

    pub fn schema(&self) -> &SchemaRef {
        match *self {}
    }

    pub fn members(&self) -> Vec<Member> {
        match *self {}
    }

    pub fn summary(&self) -> Result<TableSummary> {
        match *self {}
    }

    pub fn problems(&self) -> Vec<Problem> {
        match *self {}
    }

    pub fn identity(&self) -> Result<(PathBuf, u64, String)> {
        match *self {}
    }
}

impl Opener {
    pub(super) fn table(&self, location: &Location) -> Result<Option<OpenTable>> {
        let is_table = !location.join("_versions").list()?.is_empty();
        if is_table { Err(absent().with_file(location)) } else { Ok(None) }
    }

    pub(super) fn reopen_table(&self, place: &Path, _: u64, _: &str) -> Result<OpenTable> {
        Err(absent().with_file(place.display()))
    }

    pub(super) fn lance_file(&self, source: Arc<dyn Source>) -> Result<Arc<dyn Fragment>> {
        Err(absent().with_file(source.name()))
    }

    pub(super) fn wants_version(&self) -> bool {
        false
    }
}

fn absent() -> Error {
    Error::unsupported("reading Lance needs colfmt's `lance` feature")
}
