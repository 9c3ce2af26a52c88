//! The verbs for a folder of tables.

use std::path::PathBuf;

use clap::Args;
use colfmt::table::Catalog;
use colfmt::{Error, Result};

use crate::terminal::{escape, print};

/// Print the names of the tables in a folder
#[derive(Args)]
pub struct List {
    /// The folder or URL that holds NAME.lance
    #[arg(default_value = ".")]
    root: PathBuf,
}

impl List {
    pub fn run(self) -> Result<()> {
        let names = Catalog::open(&self.root)?.table_names()?;
        let text: String = names.iter().map(|name| format!("{}\n", escape(name))).collect();
        print(&text)
    }
}

/// Delete a table with all of its versions, for good
#[derive(Args)]
pub struct DropTable {
    /// The folder or URL that holds the table, or the table's own, ending in .lance
    root: PathBuf,
    /// The table's name, as list prints it
    name: Option<String>,
}

impl DropTable {
    pub fn run(self) -> Result<()> {
        let own_name = || self.root.file_name()?.to_str()?.strip_suffix(".lance");
        let (root, name) = match &self.name {
            Some(name) => Some((self.root.as_path(), name.as_str())),
            None => self.root.parent().zip(own_name()),
        }
        .ok_or_else(|| Error::invalid("give a folder and a table's name, or a path NAME.lance"))?;
        Catalog::open(root)?.drop_table(name)?;
        crate::report(&format!("dropped the table {name}"));
        Ok(())
    }
}
