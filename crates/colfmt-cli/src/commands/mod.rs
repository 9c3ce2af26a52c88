//! The subcommands, one to a file.

mod cat;
mod convert;
mod schema;
mod table;

use clap::Subcommand;
use colfmt::Result;

#[derive(Subcommand)]
pub enum Command {
    Cat(cat::Cat),
    Convert(Box<convert::Convert>),
    Schema(schema::Schema),
    Table(table::TableCommand),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Cat(cat) => cat.run(),
            Self::Convert(convert) => convert.run(),
            Self::Schema(schema) => schema.run(),
            Self::Table(table) => table.run(),
        }
    }
}
