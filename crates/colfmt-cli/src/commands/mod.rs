//! The subcommands, one to a file.

mod cat;
mod schema;
mod table;

use clap::Subcommand;
use colfmt::Result;

#[derive(Subcommand)]
pub enum Command {
    Cat(cat::Cat),
    Schema(schema::Schema),
    Table(table::TableCommand),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Cat(cat) => cat.run(),
            Self::Schema(schema) => schema.run(),
            Self::Table(table) => table.run(),
        }
    }
}
