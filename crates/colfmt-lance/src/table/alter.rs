//! Changes that only write a manifest: dropping and renaming columns, and restoring a version.

use colfmt_scan::internal::unknown_column;
use colfmt_scan::{Error, Result};

use super::folder::Folder;
use super::messages::{Operation, Project, Restore};
use super::version::Version;
use super::write::check_column_name;
use crate::file::Field;

impl Folder {
    /// Drops columns, or fields of structs by dotted paths.
    pub fn drop_columns(&self, paths: &[&str]) -> Result<u64> {
        self.alter(|fields| {
            paths.iter().try_for_each(|path| {
                let (siblings, position) = locate(fields, path)?;
                if siblings.len() == 1 {
                    return Err(Error::invalid("the last column cannot be dropped").in_column(path));
                }
                if siblings.remove(position).walk().any(|field| field.primary_key.is_some()) {
                    return Err(Error::invalid("the primary key cannot be dropped").in_column(path));
                }
                Ok(())
            })
        })
    }

    /// Gives a column, or a field of a struct, another `name`.
    pub fn rename_column(&self, path: &str, name: &str) -> Result<u64> {
        self.alter(|fields| {
            if fields.iter().any(|column| column.name == path) {
                check_column_name(name)?;
            }
            let (siblings, position) = locate(fields, path)?;
            if name.is_empty() || siblings.iter().any(|field| field.name == name) {
                return Err(Error::invalid(format_args!("the name {name:?} is empty or taken")));
            }
            siblings[position].name = name.to_owned();
            Ok(())
        })
    }

    /// Makes a new version that equals `version`.
    pub fn restore(&self, version: &Version) -> Result<u64> {
        let (base, draft) = self.begin()?;
        let version = self.resolve(version, &self.versions()?)?;
        let restored = draft.commit(base, |_, _| Ok(Some(Operation::Restore(Restore { version }))));
        Ok(restored?.version())
    }

    fn alter(&self, change: impl Fn(&mut Vec<Field>) -> Result<()>) -> Result<u64> {
        let (base, draft) = self.begin()?;
        let altered = draft.commit(base, |latest, _| {
            let mut schema = latest.schema().clone();
            change(&mut schema.fields)?;
            let project = Project { fields: schema.to_messages(), preserves_nullability: true };
            Ok((schema != *latest.schema()).then_some(Operation::Project(project)))
        });
        Ok(altered?.version())
    }
}

/// The field at `path`, as its siblings and its position among them. A path passes through lists.
fn locate<'a>(mut siblings: &'a mut Vec<Field>, path: &str) -> Result<(&'a mut Vec<Field>, usize)> {
    let columns: Vec<String> = siblings.iter().map(|field| field.name.clone()).collect();
    let missing = || unknown_column(path, columns.iter().map(String::as_str), None);
    let mut rest = path;
    loop {
        if let Some(position) = siblings.iter().position(|field| field.name == rest) {
            return Ok((siblings, position));
        }
        let below = |field: &Field| rest.strip_prefix(&field.name)?.strip_prefix('.');
        let found = siblings.iter_mut().find_map(|field| Some((below(field)?, field)));
        let mut parent;
        (rest, parent) = found.ok_or_else(missing)?;
        while parent.logical_type.contains("list") && parent.children.len() == 1 {
            parent = &mut parent.children[0];
        }
        if parent.logical_type != "struct" {
            return Err(missing());
        }
        if parent.owns_column() {
            let cause = "the fields of this struct are stored as one, and cannot be changed apart";
            return Err(Error::unsupported(cause).in_column(path));
        }
        siblings = &mut parent.children;
    }
}
