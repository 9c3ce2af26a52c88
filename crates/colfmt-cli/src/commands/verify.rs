//! `colfmt verify`

use std::io::Write;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use colfmt::inspect::{Problem, Verification, problem_to_json};
use colfmt::{Error, Result};
use indicatif::ProgressBar;

use crate::source::Stored;
use crate::terminal::{count, escape, escape_json, grouped};
use crate::{is_closed_output, report};

const EXAMPLES: &str = "\
Examples:
  colfmt verify data.parquet
  colfmt verify shards/ 's3://bucket/logs/*.parquet'
  colfmt verify posts.lance --version 3
  colfmt verify shards/ --json | jq -r '.problems[].file' | sort -u

Each problem is one line on standard output. The exit status is 1 if there is any.";

/// Decode everything, and check checksums, statistics, indexes and counts against the data
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    #[command(flatten)]
    stored: Stored,
    /// Print one JSON object, with the problems and the totals
    #[arg(long)]
    json: bool,
    /// How many threads work [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let mut printer =
            Printer { out: colfmt_ipc::Pipe::stdout()?, is_json: self.json, problems: 0 };
        let progress = ProgressBar::new_spinner().with_message("verifying");
        progress.enable_steady_tick(Duration::from_millis(100));
        let show = |problems: &[Problem], so_far: &Verification| {
            progress.set_message(describe(so_far));
            problems.iter().try_for_each(|problem| progress.suspend(|| printer.print(problem)))
        };
        let threads = self.threads.map(usize::from);
        let outcome = self.stored.options().verify_with(self.stored.input(), threads, show);
        progress.finish_and_clear();
        let total = outcome.and_then(|total| printer.finish(&total).map(|()| total));
        match (total, printer.problems) {
            // A consumer that has seen enough does not make the files sound.
            (Err(error), 1..) if is_closed_output(&error) => {
                Err(Error::corrupt("there are problems"))
            }
            (Err(error), _) => Err(error),
            (Ok(total), 0) => {
                report(&format!("no problems in {}", describe(&total)));
                checksum_note(&total).iter().for_each(|note| report(note));
                Ok(())
            }
            (Ok(total), problems) => {
                let problems = count(problems, "problem");
                Err(Error::corrupt(format_args!("found {problems}; checked {}", describe(&total))))
            }
        }
    }
}

/// Prints each problem as it is found, so that none has to be kept.
struct Printer {
    out: colfmt_ipc::Pipe,
    is_json: bool,
    problems: u64,
}

impl Printer {
    fn print(&mut self, problem: &Problem) -> Result<()> {
        self.problems += 1;
        let text = if self.is_json {
            let before = if self.problems == 1 { "{\"problems\":[" } else { "," };
            format!("{before}\n{}", escape_json(&problem_to_json(problem).to_string()))
        } else {
            let error = problem.error.describe(crate::flags::spell);
            format!("{} [{}]\n", escape(&error), problem.fault)
        };
        Ok(self.out.write_all(text.as_bytes())?)
    }

    fn finish(&mut self, total: &Verification) -> Result<()> {
        if self.is_json {
            let mut totals = total.to_json();
            totals.as_object_mut().and_then(|totals| totals.remove("problems"));
            let before = if self.problems == 0 { "{\"problems\":[" } else { "\n" };
            writeln!(self.out, "{before}],{}", &totals.to_string()[1..])?;
        }
        Ok(())
    }
}

fn describe(total: &Verification) -> String {
    let files = (total.files > 0).then(|| count(total.files, "file"));
    let tables = (total.lance_tables > 0).then(|| {
        format!("{} of {}", count(total.tables, "table"), count(total.fragments, "fragment"))
    });
    let parts: Vec<String> = files.into_iter().chain(tables).collect();
    format!("{}, with {}", parts.join(" and "), count(total.rows, "row"))
}

/// A clean result is worth less where nothing vouches for the bytes.
fn checksum_note(total: &Verification) -> Option<String> {
    let Verification { pages_with_checksum: with, pages_without_checksum: without, .. } = *total;
    let lacking = match (with, without) {
        (_, 1..) => {
            format!("{} of {} have no checksum", grouped(without), count(with + without, "page"))
        }
        _ if total.rows > 0 && (with == 0 || total.tables > 0) => {
            "Lance has no checksums".to_owned()
        }
        _ => return None,
    };
    Some(format!("{lacking}, so a value that was changed to another valid one may go unnoticed"))
}
