//! Large values, found now and read later.

use std::any::Any;

use colfmt_common::names::unknown_column;
use colfmt_lance::Blob;
use colfmt_lance::table::TableFragment;
use colfmt_scan::context::ScanContext;
use colfmt_scan::selection::Selection;

use crate::dataset::Member;
use crate::{Dataset, Error, Result};

impl Dataset {
    /// The values of a Lance table's blob `column` in these rows, with `None` for a null. Only
    /// their places are read: each [`Blob`] is a file that reads what is asked of it.
    pub fn blobs(&self, column: &str, rows: &[u64]) -> Result<Vec<Option<Blob>>> {
        if self.0.schema.column_with_name(column).is_none() {
            let names = self.0.schema.fields().iter().map(|field| field.name().as_str());
            return Err(unknown_column(column, names, Some(&self.0.name)));
        }
        let scan = self.scan();
        let rows = rows.iter().map(|&row| scan.check_row(row)).collect::<Result<Vec<_>>>()?;
        let mut sorted = rows.clone();
        sorted.sort_unstable();
        sorted.dedup();
        let wanted = Selection::from_rows(self.0.rows, sorted.iter().copied());
        let (context, mut blobs) = (ScanContext::new(Some(1)), Vec::with_capacity(sorted.len()));
        for member in self.0.members.iter().filter(|member| member.has_any(&wanted)) {
            let selection = member.fragment.live(&context)?.narrow(&wanted.slice(member.rows()));
            blobs.extend(of_table(member)?.blobs(column, &selection, &context)?);
        }
        let blob = |row: &usize| blobs.get(sorted.binary_search(row).ok()?)?.clone();
        Ok(rows.iter().map(blob).collect())
    }
}

fn of_table(member: &Member) -> Result<&TableFragment> {
    let refusal =
        || Error::invalid("only a Lance table has blobs").with_file(member.fragment.name());
    (&*member.fragment as &dyn Any).downcast_ref().ok_or_else(refusal)
}
