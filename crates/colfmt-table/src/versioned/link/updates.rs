//! Which files a Delta Lake or Iceberg source has updated, perhaps into another partition.

use colfmt_common::Result;
use foldhash::HashSet;

use super::places::Places;
use super::survey::Survey;
use crate::directory::split_name;
use crate::versioned::link_messages::Link;
use crate::versioned::store::TableStore;

/// The names of the files that were updated since the last refresh, if the source's history tells.
#[cfg_attr(not(any(feature = "delta", feature = "iceberg")), expect(unused_variables))]
pub(super) fn updated_files(
    link: &Link,
    survey: &Survey,
    places: &Places,
    store: &TableStore,
) -> Result<Option<HashSet<String>>> {
    let (Some(from), Some(to), [source]) =
        (link.source_version, survey.source_version, &link.sources[..])
    else {
        return Ok(None);
    };
    let root = places.locate(&source.path)?;
    let paths: Option<HashSet<String>> = match survey.format {
        _ if link.table_id != survey.table_id => None,
        #[cfg(feature = "delta")]
        super::survey::DELTA => crate::delta::DeltaStore::new(&root, &store.session, store.limits)?
            .updated_files(from, to)?,
        #[cfg(feature = "iceberg")]
        super::survey::ICEBERG => {
            crate::iceberg::IcebergTable::find(&root, &store.session, store.limits)?
                .map_or(Ok(None), |table| table.updated_files(from, to))?
        }
        _ => None,
    };
    Ok(paths.map(|paths| paths.iter().map(|path| split_name(path).1.to_owned()).collect()))
}
