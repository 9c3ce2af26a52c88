//! The subcommands, one to a file.

mod cat;
mod schema;

use clap::Subcommand;
use colfmt::Result;

#[derive(Subcommand)]
pub enum Command {
    Cat(cat::Cat),
    Schema(schema::Schema),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Cat(cat) => cat.run(),
            Self::Schema(schema) => schema.run(),
        }
    }
}
