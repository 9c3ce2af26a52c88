//! Changes that only write a manifest: dropping and renaming columns.

use colfmt_common::{Error, Result};
use colfmt_lance::Field;
use foldhash::HashSet;

use super::messages::{Operation, Project};
use super::paths::{Paths, edit_all};
use super::store::TableStore;
use super::table_schema::check_column_name;

impl TableStore {
    /// Drops columns, or fields of structs by dotted paths.
    pub fn drop_columns(&self, paths: &[&str]) -> Result<u64> {
        self.alter(|known, fields| {
            let mut dropped = HashSet::default();
            for path in paths {
                let found = known.find(path)?;
                if found.field.walk().any(|field| field.primary_key.is_some()) {
                    return Err(
                        Error::invalid("the primary key cannot be dropped").with_column(path)
                    );
                }
                dropped.insert(found.field.id);
            }
            let mut last = None;
            edit_all(fields, &mut |siblings| {
                if siblings.iter().all(|field| dropped.contains(&field.id)) {
                    last = last.take().or(siblings.last().map(|field| field.name.clone()));
                }
                siblings.retain(|field| !dropped.contains(&field.id));
            });
            last.map_or(Ok(()), |name| {
                Err(Error::invalid("the last column cannot be dropped").with_column(name))
            })
        })
    }

    /// Gives a column, or a field of a struct, another `name`.
    pub fn rename_column(&self, path: &str, name: &str) -> Result<u64> {
        self.alter(|known, fields| {
            let found = known.find(path)?;
            if found.parent.is_none() {
                check_column_name(name)?;
            }
            if name.is_empty() || known.siblings(found).iter().any(|field| field.name == name) {
                return Err(Error::invalid(format_args!("the name {name:?} is empty or taken")));
            }
            edit_all(fields, &mut |siblings| {
                let renamed = siblings.iter_mut().filter(|field| field.id == found.field.id);
                renamed.for_each(|field| field.name = name.to_owned());
            });
            Ok(())
        })
    }

    fn alter(&self, change: impl Fn(&Paths, &mut Vec<Field>) -> Result<()>) -> Result<u64> {
        let (base, pending) = self.begin()?;
        let altered = pending.commit(base, |latest, _| {
            let mut schema = latest.schema().clone();
            change(&Paths::new(&latest.schema().fields), &mut schema.fields)?;
            let project = Project { fields: schema.to_messages(), preserves_nullability: true };
            Ok((schema != *latest.schema()).then_some(Operation::Project(project)))
        });
        Ok(altered?.version())
    }
}
