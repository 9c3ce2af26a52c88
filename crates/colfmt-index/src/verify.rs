//! Reads a table's indexes as their users would, and holds their entries against its rows.

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_scan::check::{Problem, ProblemKind};
use colfmt_table::versioned::TableVersion;

use crate::listing::{ListedIndex, ListedSegment};
use crate::options::Family;
use crate::{scalar, text, vector};

/// What is wrong with those indexes of `version` that colfmt uses.
pub fn problems(version: &TableVersion) -> Vec<Problem> {
    let indexes = match ListedIndex::all(version) {
        Ok(indexes) => indexes,
        // Only the entries of vector indexes are parsed for a listing.
        Err(error) => return vec![Problem::new(ProblemKind::VectorIndex, error)],
    };
    let mut problems = Vec::new();
    for index in &indexes {
        let Some(family) = index.family() else { continue };
        for segment in index.segments.iter().filter(|segment| segment.rows > 0) {
            let (kind, found) = check(family, index, segment);
            // What is wrong with the table's own files is found with their fragments.
            let folder = segment.entry.id.to_string();
            let found = found.unwrap_or_else(|error| vec![error]).into_iter();
            let own = found.filter(|e| e.file().is_some_and(|file| file.contains(&folder)));
            // An index in a format that colfmt lacks is passed over.
            let own = own.filter(|e| e.kind() != ErrorKind::Unsupported);
            let named = own.map(|e| e.context(format_args!("the index {:?}", index.name)));
            problems.extend(named.map(|error| Problem::new(kind, error)));
        }
    }
    problems
}

fn check(
    family: Family,
    index: &ListedIndex,
    segment: &ListedSegment,
) -> (ProblemKind, Result<Vec<Error>>) {
    match family {
        Family::Vector => (ProblemKind::VectorIndex, vector::check(index, segment)),
        Family::Scalar => (ProblemKind::ScalarIndex, scalar::check(index, segment)),
        Family::Text => (ProblemKind::TextIndex, text::check(index, segment)),
    }
}
