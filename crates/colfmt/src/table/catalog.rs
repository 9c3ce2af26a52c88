//! Tables by name under one root.

use std::collections::BTreeMap;
use std::path::Path;

use arrow_array::RecordBatchReader;
use arrow_array::cast::AsArray;

use super::Table;
use crate::scan::Strings;
use crate::{Error, ErrorKind, OpenOptions, Result, col};

const EXTENSION: &str = ".lance";
/// The table in which pylance records a catalog's tables, those in nested namespaces included.
const REGISTER: &str = "__manifest";
/// The file by which pylance takes a table out of a catalog without deleting it.
const DEREGISTERED: &str = ".lance-deregistered";

/// A folder of tables, in which the table `posts` is the folder `posts.lance`.
///
/// Tables that pylance keeps in nested namespaces have names like `team$posts`.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let (root, rows) = (folder.path(), colfmt::Dataset::open("samples/shards")?.scan().batches()?);
/// let catalog = colfmt::table::Catalog::open(root)?;
/// catalog.create_table("posts", rows)?;
/// assert_eq!(catalog.table_names()?, ["posts"]);
/// assert_eq!(catalog.open_table("posts")?.log()?.len(), 1);
/// catalog.drop_table("posts")?;
/// # assert!(catalog.table_names()?.is_empty());
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Catalog {
    /// Not itself a table, but it shares its connections with those below it.
    root: Table,
}

impl OpenOptions {
    /// [`Catalog::open`] with these settings, which its tables inherit.
    pub fn open_catalog(&self, root: impl AsRef<Path>) -> Result<Catalog> {
        Ok(Catalog { root: Table::at(root.as_ref(), self)? })
    }
}

impl Catalog {
    /// The catalog in this folder, which is made with its first table.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open_catalog(root)
    }

    /// What it and its tables are opened with.
    pub fn options(&self) -> &OpenOptions {
        self.root.options()
    }

    /// The names of its tables, sorted.
    pub fn table_names(&self) -> Result<Vec<String>> {
        let mut folders = self.registered()?;
        for entry in self.root.store.root().list()? {
            if let Some(name) = entry.name.strip_suffix(EXTENSION).filter(|_| entry.is_folder) {
                folders.entry(name.to_owned()).or_insert_with(|| entry.name.clone());
            }
        }
        let mut names = Vec::new();
        for (name, folder) in folders {
            // pylance can register a table that lies elsewhere, which colfmt does not follow.
            if let Ok(table) = self.table_in(&folder)
                && is_listed(&table)?
            {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// The table with this name.
    pub fn open_table(&self, name: &str) -> Result<Table> {
        let table = self.locate(name)?;
        if !is_listed(&table)? {
            return Err(self.no_such_table(name));
        }
        table.opened()
    }

    /// Makes a table whose first version has `rows`. It is an error if the name is taken.
    pub fn create_table(&self, name: &str, rows: impl RecordBatchReader) -> Result<Table> {
        let table = self.locate(name)?;
        table.write(rows, super::WriteMode::Create)?;
        table.opened()
    }

    /// Deletes a table with all of its versions and files, or what an interrupted creation left.
    /// Its branches must be deleted first.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        let table = self.locate(name)?;
        let is_registered = self.registered()?.contains_key(name);
        if is_listed(&table)? || !table.store.is_table()? && table.store.is_unfinished()? {
            table.store.destroy()?;
        } else if !is_registered {
            return Err(self.no_such_table(name));
        }
        if is_registered {
            self.table_in(REGISTER)?.delete(col("object_id").eq(name))?;
        }
        Ok(())
    }

    fn no_such_table(&self, name: &str) -> Error {
        let cause = format_args!("there is no table {name:?}");
        Error::new(ErrorKind::NotFound, cause).with_file(&self.root.store)
    }

    fn locate(&self, name: &str) -> Result<Table> {
        if name.is_empty() || name.contains('/') {
            return Err(Error::invalid(format_args!("{name:?} cannot be the name of a table")));
        }
        let registered = self.registered()?.remove(name);
        self.table_in(&registered.unwrap_or_else(|| format!("{name}{EXTENSION}")))
    }

    fn table_in(&self, folder: &str) -> Result<Table> {
        let parts: Vec<_> = folder.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let store = self.root.store.child(&parts.join("/"))?;
        Ok(Table { store, options: self.root.options.clone() })
    }

    fn registered(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.register()?.unwrap_or_default())
    }

    /// The folder of each table that pylance has recorded, by name, if it keeps a register here.
    pub fn register(&self) -> Result<Option<BTreeMap<String, String>>> {
        let (register, mut folders) = (self.table_in(REGISTER)?, BTreeMap::new());
        if !register.store.is_table()? {
            return Ok(None);
        }
        let scan = register.dataset()?.scan().filter(col("object_type").eq("table"));
        for batch in scan.columns(["object_id", "location"]).strings(Strings::View).batches()? {
            let batch = batch?;
            let [Some(names), Some(places)] = [0, 1].map(|i| batch.column(i).as_string_view_opt())
            else {
                return Err(Error::corrupt("its names are not text").with_file(&register.store));
            };
            let pairs = names.iter().zip(places);
            folders.extend(pairs.filter_map(|(name, place)| Some((name?.into(), place?.into()))));
        }
        Ok(Some(folders))
    }
}

fn is_listed(table: &Table) -> Result<bool> {
    Ok(table.store.is_table()? && !table.store.has_file(DEREGISTERED)?)
}
