//! The `colfmt` command: a thin client of the `colfmt` crate.

mod cache;
mod commands;
mod destination;
mod flags;
mod keys;
mod limits;
mod signals;
mod source;
mod sql;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use colfmt::display::without_any_secrets;
use colfmt::{Error, Note};

use crate::terminal::escape;

const WRONG_USAGE: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  colfmt cat data.parquet
  colfmt cat shards/ --columns id,text --where \"lang = 'en'\" --format jsonl
  colfmt cat data.parquet --format ipc | python consume.py
  colfmt convert shards/ train.parquet --profile random-access
  colfmt convert orders.csv orders.parquet --sort customer
  colfmt schema data.parquet
  colfmt inspect shards/
  colfmt verify shards/
  colfmt serve lake/

Each command has examples of its own: colfmt help cat
The exit status is 0 on success, 1 on a failure and 2 on wrong usage.";

/// Look at, convert and stream Parquet, Lance and Arrow data
#[derive(Parser)]
#[command(name = "colfmt", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Bounds on what an input may ask for: footer_bytes, page_bytes, nesting_depth, filter_depth
    #[arg(long, global = true, value_name = "NAME=N,…", value_parser = limits::parse)]
    #[arg(help_heading = "Untrusted or unusual input")]
    limits: Option<colfmt::Limits>,
    #[command(flatten)]
    keys: keys::KeyFlags,
    #[command(flatten)]
    cache: cache::CacheFlags,
}

fn main() -> ExitCode {
    let (command, keys) = match Cli::try_parse() {
        Ok(cli) => {
            limits::choose(cli.limits);
            cli.cache.choose();
            (cli.command, cli.keys)
        }
        Err(usage) if usage.use_stderr() => {
            // It may repeat an argument, which a shell's glob can fill with anything.
            without_any_secrets(&usage.to_string()).lines().for_each(report);
            return ExitCode::from(WRONG_USAGE);
        }
        Err(help) => help.exit(),
    };
    // A signal that comes after the commit is too late, and the status says that the work is done.
    match keys.choose().and_then(|()| command.run()).inspect_err(|_| signals::end_if_received()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_output(&error) => ExitCode::SUCCESS,
        Err(error) => {
            report_error(&error);
            ExitCode::FAILURE
        }
    }
}

/// Exits as for any other mistake in the arguments. It is for before any work has begun.
fn wrong_usage(message: &str) -> ! {
    report(&format!("error: {message}"));
    std::process::exit(WRONG_USAGE.into())
}

/// Prints one line on standard error, with control characters escaped.
fn report(line: &str) {
    // There is nowhere left to report a failure of this.
    drop(writeln!(io::stderr(), "{}", escape(line)));
}

fn report_error(error: &Error) {
    report(&format!("error: {}", error.describe(flags::spell)));
}

fn report_notes(notes: &[Note]) {
    notes.iter().for_each(|note| report(&format!("note: {}", note.describe(flags::spell))));
}

/// Whether the consumer has seen enough, as `head` does. A failure of an input names that input.
fn is_closed_output(error: &Error) -> bool {
    let kind = error.io_error().map(io::Error::kind);
    error.file().is_none()
        && matches!(kind, Some(io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset))
}
