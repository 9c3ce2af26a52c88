//! Something in files that is worth fixing, and what ends it.

use std::collections::{BTreeMap, BTreeSet};

use colfmt_common::names::shortened;
use colfmt_common::units::grouped;
use serde::Serialize;

/// So many columns are named in a finding.
const MAX_NAMED: usize = 5;
pub(super) const MAX_NAME_CHARACTERS: usize = 60;

/// Something that is worth fixing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its name, such as `tiny-row-groups`.
    pub kind: &'static str,
    /// What is the matter, and what that costs.
    pub message: String,
    /// The columns that it is about, the worst first.
    pub columns: Vec<String>,
    /// A line about each of the first of those.
    pub examples: Vec<String>,
    /// What ends it.
    #[serde(skip)]
    pub remedy: Remedy,
}

/// What ends a [`Finding`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Remedy {
    /// Writing the rows again.
    Rewrite,
    /// The same, with plain values in the finding's columns.
    EncodePlain,
    /// The same, where the columns that no type unites get the types of these names.
    Retype(BTreeMap<String, &'static str>),
    /// The same, without these keys of the metadata.
    DropMetadata(BTreeSet<String>),
    /// Compacting the table at this position of [`Inspection::tables`](super::Inspection::tables).
    Compact(usize),
}

impl Finding {
    pub(super) fn new(kind: &'static str, matter: &str, cost: &str) -> Self {
        let message = format!("{matter}. {cost}.");
        Self { kind, message, columns: Vec::new(), examples: Vec::new(), remedy: Remedy::Rewrite }
    }

    /// The same, about these columns, each with a remark.
    pub(super) fn about<'a>(mut self, columns: impl Iterator<Item = (&'a str, String)>) -> Self {
        for (path, remark) in columns {
            if self.columns.len() < MAX_NAMED {
                self.examples.push(format!("{}: {remark}", shortened(path, MAX_NAME_CHARACTERS)));
            }
            self.columns.push(path.to_owned());
        }
        let rest = self.columns.len().saturating_sub(MAX_NAMED) as u64;
        self.examples.extend((rest > 0).then(|| format!("and {} more", grouped(rest))));
        self
    }
}
