//! Sums up the metadata of all files. Only what was asked for in detail is kept for each.

use colfmt_common::names::unknown_column;
use colfmt_scan::context::ScanContext;
use colfmt_scan::summary::{FileSummary, SummaryOptions, TableSummary};
use colfmt_table::directory::hive::Partition;
use colfmt_table::open::{Visited, visit};

use super::columns::merge;
use super::diagnosis::FileStats;
use super::inspection::Inspection;
use crate::dataset::DatasetInput;
use crate::{OpenOptions, Result};

enum Summarized {
    Table(TableSummary),
    Fragment(FileSummary),
    File(String, Partition, FileSummary),
}

impl OpenOptions {
    /// Sums up the metadata of all of `input`. It fails only if nothing at all can be read.
    pub fn inspect(
        &self,
        input: impl Into<DatasetInput>,
        options: SummaryOptions,
    ) -> Result<Inspection> {
        let input = input.into();
        let span = tracing::info_span!("inspect", ?input);
        self.settings.session.run(span, || Inspection::run(self, input, options))
    }
}

impl Inspection {
    fn run(options: &OpenOptions, input: DatasetInput, detail: SummaryOptions) -> Result<Self> {
        let mut this = Self { options: detail.clone(), ..Self::default() };
        let mut stats = FileStats::default();
        let take = |summaries: Vec<Result<Summarized>>| {
            for summarized in summaries {
                match summarized {
                    Ok(summarized) => this.add(summarized, &mut stats),
                    Err(error) => this.failures.push(error),
                }
            }
            Ok(())
        };
        visit(&options.settings, input, |visited| summary(visited?, &detail), take)?;
        if let ([only], 0, []) = (&this.failures[..], this.files, &this.tables[..]) {
            return Err(only.clone());
        }
        for name in &detail.columns {
            let paths = || this.all_columns().map(|(_, column)| column.path.as_str());
            if !paths().any(|path| path == name) {
                return Err(unknown_column(name, paths(), None));
            }
        }
        this.findings = stats.diagnose(&this);
        Ok(this)
    }

    fn add(&mut self, summarized: Summarized, stats: &mut FileStats) {
        match summarized {
            Summarized::Table(mut table) => {
                stats.sources += 1;
                let columns = std::mem::take(&mut table.columns);
                merge(&mut self.columns, columns, None, Some(&table.name));
                self.add_writer(table.writer.clone());
                self.details.extend(self.options.chunks.then(|| (table.name.clone(), Vec::new())));
                self.tables.push(table);
            }
            Summarized::Fragment(summary) => self.add_files(summary, None),
            Summarized::File(name, partition, summary) => {
                for (key, _) in &partition {
                    if !self.partition_keys.contains(key) {
                        self.partition_keys.push(key.clone());
                    }
                }
                stats.add(&name, partition, &summary);
                self.details.extend(self.options.chunks.then(|| (name.clone(), Vec::new())));
                self.add_files(summary, Some(&name));
            }
        }
    }

    fn add_writer(&mut self, writer: Option<String>) {
        if let Some(writer) = writer {
            *self.writers.entry(writer).or_default() += 1;
        }
    }

    fn add_files(&mut self, summary: FileSummary, source: Option<&str>) {
        self.formats.insert(summary.format);
        self.encryptions.extend(summary.encryption);
        self.add_writer(summary.writer);
        self.files += summary.files;
        self.bytes = self.bytes.saturating_add(summary.bytes);
        self.footer_bytes = self.footer_bytes.saturating_add(summary.footer_bytes);
        for group in &summary.groups {
            self.rows = self.rows.saturating_add(group.rows);
            self.deleted_rows += group.deleted_rows;
            self.row_groups += u64::from(summary.has_row_groups);
        }
        merge(&mut self.columns, summary.columns, None, source);
        if let Some((_, groups)) = self.details.last_mut() {
            groups.extend(summary.groups);
        }
    }
}

fn summary(visited: Visited, detail: &SummaryOptions) -> Result<Summarized> {
    let entry = match visited {
        Visited::Table(table) => return table.summary().map(Summarized::Table),
        Visited::Fragment(entry) => entry,
    };
    let summary = entry.fragment.summary(detail, &ScanContext::new(Some(1)))?;
    Ok(match entry.table().is_some() {
        true => Summarized::Fragment(summary),
        false => Summarized::File(entry.fragment.name().to_owned(), entry.partition, summary),
    })
}
