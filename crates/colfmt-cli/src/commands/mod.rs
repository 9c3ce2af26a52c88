//! The subcommands, one to a file.

mod cat;
mod convert;
mod inspect;
mod schema;
mod table;
mod verify;

use clap::Subcommand;
use colfmt::Result;

#[derive(Subcommand)]
pub enum Command {
    Cat(cat::Cat),
    Convert(Box<convert::Convert>),
    Inspect(inspect::Inspect),
    Schema(schema::Schema),
    Table(table::TableCommand),
    Verify(verify::Verify),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Cat(cat) => cat.run(),
            Self::Convert(convert) => convert.run(),
            Self::Inspect(inspect) => inspect.run(),
            Self::Schema(schema) => schema.run(),
            Self::Table(table) => table.run(),
            Self::Verify(verify) => verify.run(),
        }
    }
}
