//! The subcommands, one to a file.

mod cat;
mod convert;
mod index;
mod inspect;
mod schema;
mod search;
mod serve;
mod table;
mod verify;

use clap::Subcommand;
use colfmt::Result;

#[derive(Subcommand)]
pub enum Command {
    Cat(cat::Cat),
    Convert(Box<convert::Convert>),
    Index(index::IndexCommand),
    Inspect(inspect::Inspect),
    Schema(schema::Schema),
    Search(search::Search),
    Serve(serve::Serve),
    Table(table::TableCommand),
    Verify(verify::Verify),
}

impl Command {
    pub fn run(self) -> Result<()> {
        if matches!(self, Self::Convert(_) | Self::Index(_) | Self::Table(_)) {
            crate::signals::catch();
        }
        match self {
            Self::Cat(cat) => cat.run(),
            Self::Convert(convert) => convert.run(),
            Self::Index(index) => index.run(),
            Self::Inspect(inspect) => inspect.run(),
            Self::Schema(schema) => schema.run(),
            Self::Search(search) => search.run(),
            Self::Serve(serve) => serve.run(),
            Self::Table(table) => table.run(),
            Self::Verify(verify) => verify.run(),
        }
    }
}
