//! The verb that makes, lists and deletes branches.

use chrono::{DateTime, SecondsFormat, Utc};
use clap::Args;
use colfmt::Result;
use colfmt::table::{BranchInfo, Version};
use serde_json::json;

use super::{Target, report_version};
use crate::terminal::{Align, escape_json, grid, print};

/// Make a branch, which --branch then reads and changes; or list the branches
#[derive(Args)]
#[command(mut_arg("table_branch", |arg| arg.help("The branch to start from [default: main]")))]
pub struct Branch {
    #[command(flatten)]
    target: Target,
    /// Letters, digits, -, _, dots and slashes; without it, the branches are listed
    name: Option<String>,
    /// The version to start from [default: the latest]
    #[arg(long, value_name = "N|TAG", requires = "name")]
    version: Option<String>,
    /// Delete the branch and its own files instead
    #[arg(long, requires = "name", conflicts_with = "version")]
    delete: bool,
    /// List one JSON object a branch
    #[arg(long, conflicts_with = "name")]
    json: bool,
}

impl Branch {
    pub fn run(self) -> Result<()> {
        let table = self.target.open()?;
        let Some(name) = &self.name else {
            let all = table.branches()?;
            return print(&if self.json {
                all.iter().map(as_json).collect()
            } else {
                as_table(&all)
            });
        };
        if self.delete {
            return table.delete_branch(name);
        }
        let version = self.version.as_deref().map_or(Version::Latest, Version::from);
        let start = table.create_branch(name, version)?.dataset()?.version();
        report_version(start.unwrap_or_default(), &format!("branched as {name}"));
        Ok(())
    }
}

fn time(branch: &BranchInfo) -> String {
    DateTime::<Utc>::from(branch.time).to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn as_json(branch: &BranchInfo) -> String {
    let object = json!({
        "name": branch.name,
        "parent": branch.parent,
        "parent_version": branch.parent_version,
        "time": time(branch),
    });
    escape_json(&format!("{object}\n"))
}

fn as_table(all: &[BranchInfo]) -> String {
    let line = |it: &BranchInfo| {
        vec![it.name.clone(), it.parent.clone(), it.parent_version.to_string(), time(it)]
    };
    let headings = [
        ("branch", Align::Whole),
        ("parent", Align::Whole),
        ("version", Align::Number),
        ("time", Align::Whole),
    ];
    grid(&headings, all.iter().map(line), None)
}
