//! The verbs that show, name, restore and remove versions.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use clap::Args;
use colfmt::Result;
use colfmt::table::{CompactOptions, Version, VersionInfo};
use colfmt::units::{parse_age, parse_size};
use serde_json::json;

use super::{Target, report_version};
use crate::terminal::{Align, count, escape_json, grid, grouped, print};

/// Print each version's time, operation and rows
#[derive(Args)]
pub struct Log {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object a version
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(self) -> Result<()> {
        let log = self.target.open()?.log()?;
        let text = if self.json { log.iter().map(as_json).collect() } else { as_table(&log) };
        print(&text)
    }
}

fn time(entry: &VersionInfo, precision: SecondsFormat) -> String {
    DateTime::<Utc>::from(entry.time).to_rfc3339_opts(precision, true)
}

fn as_json(entry: &VersionInfo) -> String {
    let object = json!({
        "version": entry.version,
        "time": time(entry, SecondsFormat::Micros),
        "operation": entry.operation,
        "rows": entry.rows,
        "row_change": entry.row_change,
        "tags": entry.tags,
    });
    escape_json(&format!("{object}\n"))
}

fn as_table(log: &[VersionInfo]) -> String {
    let signed = |change: i64| {
        let sign = ["-", "", "+"][(change.signum() + 1) as usize];
        format!("{sign}{}", grouped(change.unsigned_abs()))
    };
    let line = |entry: &VersionInfo| {
        vec![
            entry.version.to_string(),
            time(entry, SecondsFormat::Secs),
            entry.operation.clone(),
            grouped(entry.rows),
            entry.row_change.map(signed).unwrap_or_default(),
            entry.tags.join(", "),
        ]
    };
    let is_number = |heading: &str| ["version", "rows", "change"].contains(&heading);
    let headings = ["version", "time", "operation", "rows", "change", "tags"]
        .map(|heading| (heading, if is_number(heading) { Align::Number } else { Align::Whole }));
    grid(&headings, log.iter().map(line), None)
}

/// Make a new version that equals an older one
#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    target: Target,
    /// Its number or tag
    version: String,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let version = self.target.open()?.restore(self.version.as_str())?;
        report_version(version, &format!("restored version {}", self.version));
        Ok(())
    }
}

/// Name a version, which keeps it from cleanup
#[derive(Args)]
pub struct Tag {
    #[command(flatten)]
    target: Target,
    /// Letters, digits, -, _ and dots
    name: String,
    /// Which version [default: the latest]
    #[arg(long, value_name = "N|TAG")]
    version: Option<String>,
    /// Remove the tag instead
    #[arg(long, conflicts_with = "version")]
    delete: bool,
}

impl Tag {
    pub fn run(self) -> Result<()> {
        let table = self.target.open()?;
        if self.delete {
            return table.delete_tag(&self.name);
        }
        let version = self.version.as_deref().map_or(Version::Latest, Version::from);
        report_version(table.tag(&self.name, version)?, &format!("tagged {}", self.name));
        Ok(())
    }
}

/// Merge small fragments, and rewrite those with many deleted rows or a dropped column
#[derive(Args)]
pub struct Compact {
    #[command(flatten)]
    target: Target,
    /// Rewrite every fragment that has a deleted row, so that cleanup removes it from all files
    #[arg(long)]
    purge: bool,
    /// The size at which a new fragment ends [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    target_bytes: Option<u64>,
}

impl Compact {
    pub fn run(self) -> Result<()> {
        let options = CompactOptions::new().purge(self.purge);
        let options = crate::flags::set(options, self.target_bytes, CompactOptions::target_bytes);
        let done = self.target.open()?.compact_with(options)?;
        let [old, new] = [done.fragments_removed, done.fragments_added];
        match old {
            0 => crate::report(&format!("nothing to compact in version {}", done.version)),
            _ => report_version(done.version, &format!("{} became {new}", count(old, "fragment"))),
        }
        if done.linked_files > 0 {
            let files = count(done.linked_files, "linked file");
            crate::report(&format!("left {files} alone; `table materialize` copies their rows in"));
        } else if done.deleted_rows_kept > 0 {
            let rows = count(done.deleted_rows_kept, "deleted row");
            crate::report(&format!("the files still hold {rows}; --purge removes them all"));
        }
        for index in &done.outdated_indexes {
            let advice = "searches stay right, but are slower until it is built again";
            crate::report(&format!("the index {index} does not cover the moved rows; {advice}"));
        }
        for index in &done.dropped_indexes {
            let advice = "build it again with pylance";
            crate::report(&format!("dropped the index {index}, which had deleted rows; {advice}"));
        }
        for (kind, names, advice) in [
            ("tag", &done.kept_by_tags, "delete it, so that cleanup can remove them"),
            ("branch", &done.kept_by_branches, "they stay while both it and this one exist"),
        ] {
            for name in names {
                crate::report(&format!("the {kind} {name} may still keep deleted rows; {advice}"));
            }
        }
        if self.purge {
            crate::report("older versions keep their rows until `table cleanup --older-than 0s`");
        }
        Ok(())
    }
}

/// Remove old versions and their files, except the latest and those with a tag or a branch
#[derive(Args)]
pub struct Cleanup {
    #[command(flatten)]
    target: Target,
    /// How old a version must be: 30s, 15m, 12h, 7d, 4w
    #[arg(long, value_parser = parse_age, value_name = "AGE")]
    older_than: Duration,
    /// How long the files of an unfinished write are kept; no running write may be older
    #[arg(long, value_parser = parse_age, value_name = "AGE", default_value = "7d")]
    grace: Duration,
}

impl Cleanup {
    pub fn run(self) -> Result<()> {
        let done = self.target.open()?.cleanup_with_grace(self.older_than, self.grace)?;
        let versions = count(done.versions_removed, "version");
        let files = count(done.files_removed, "file");
        let bytes = count(done.bytes_removed, "byte");
        crate::report(&format!("removed {versions} and {files} ({bytes})"));
        Ok(())
    }
}
