//! Commits. A version exists once its file in the log does, and only one writer can create that.
//!
//! A write that another got ahead of goes after it, unless that has changed the table's columns or
//! the rows that the write replaces.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use colfmt_common::interrupt::check_before_commit;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::storage::IfExists;
use serde_json::{Value, json};
use uuid::Uuid;

use super::layout::Layout;
use super::{DeltaWrite, Replacement, now, writable_schema};
use crate::delta::actions::{Action, Actions, Add, Remove, path_key};
use crate::delta::checkpoint;
use crate::delta::log::{LOG, Log, file_of};
use crate::delta::partition::PartitionParser;
use crate::delta::state::{Detail, State, read_json};

const MAX_ATTEMPTS: u32 = 200;
const DEFAULT_CHECKPOINT_INTERVAL: u64 = 10;

pub(super) fn exists() -> Error {
    Error::new(ErrorKind::AlreadyExists, "a Delta Lake table is already here")
}

fn conflict(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Conflict, format_args!("nothing was written: another writer {what}"))
}

/// The files that a write replaces.
struct Scope<'a> {
    replaces: Replacement,
    parser: PartitionParser<'a>,
    partitions: HashSet<Arc<str>>,
}

impl Scope<'_> {
    fn covers(&mut self, add: &Add) -> Result<bool> {
        Ok(match self.replaces {
            Replacement::NoTable | Replacement::Nothing => false,
            Replacement::Everything => true,
            Replacement::Partitions => {
                self.partitions.contains(&self.parser.parse(&add.partition_values)?.key)
            }
        })
    }

    /// Fails if a commit after `before` changes rows in it. Only moving them is no change.
    fn check(&mut self, commit: &Actions, before: &State) -> Result<()> {
        let removed = commit.removes.iter().filter(|remove| remove.data_change);
        let removed = removed.filter_map(|remove| before.files.get(&path_key(&remove.path)));
        for add in commit.adds.iter().filter(|add| add.data_change).chain(removed) {
            if self.covers(add)? {
                return Err(conflict("has changed the rows that this write replaces"));
            }
        }
        Ok(())
    }
}

impl DeltaWrite {
    /// Makes the next version, and returns how many files have left the table with it.
    pub fn commit(mut self) -> Result<usize> {
        let mut adds = self.adds()?;
        // They are parsed as the table was at the start, which is checked to have stayed so.
        let table = writable_schema(&self.state, self.replaces)?;
        let mut parser = PartitionParser::new(&table);
        let partitions =
            adds.iter().map(|add| Ok(parser.parse(&add.partition_values)?.key.clone()));
        let partitions = partitions.collect::<Result<_>>()?;
        let mut scope = Scope { replaces: self.replaces, parser, partitions };
        for attempt in 0..MAX_ATTEMPTS {
            let log = Log::list(&self.store.root)?;
            self.catch_up(&log, &mut scope)?;
            let time = now();
            let mut removes = Vec::new();
            for add in self.state.files.values() {
                removes.extend(scope.covers(add)?.then(|| Remove::of(add, time)));
            }
            if adds.is_empty() && removes.is_empty() && !self.is_first {
                return Ok(0);
            }
            // Rows are read in the order of these times.
            let newest = self.state.files.values().map(|add| add.modification_time).max();
            let modified = newest.map_or(time, |newest| time.max(newest.saturating_add(1)));
            adds.iter_mut().for_each(|add| add.modification_time = modified);
            let version = if self.is_first { 0 } else { self.state.version + 1 };
            if self.publish(version, &self.encode(&adds, &removes, time)?)? {
                // The version exists. Without a checkpoint it only takes longer to open.
                drop(self.checkpoint(version, &log));
                return Ok(removes.len());
            }
            let random = u64::from(Uuid::new_v4().as_fields().0);
            let longest_wait = 2000 << attempt.min(7);
            std::thread::sleep(Duration::from_micros(random % longest_wait));
        }
        Err(conflict(format_args!("got in first {MAX_ATTEMPTS} times")))
    }

    /// Moves on to the latest version, if the write still means the same after it.
    fn catch_up(&mut self, log: &Log, scope: &mut Scope) -> Result<()> {
        let keys = self.keys();
        match log.latest() {
            None if self.is_first => return Ok(()),
            Some(_) if self.replaces == Replacement::NoTable => return Err(exists()),
            Some(latest) if self.is_first => {
                self.is_first = false;
                self.state = State::read(&self.store, log, latest, Detail::Files)?;
                let adds =
                    self.state.files.values().map(|add| Add { data_change: true, ..add.clone() });
                scope
                    .check(&Actions { adds: adds.collect(), ..Actions::default() }, &self.state)?;
            }
            Some(latest) if latest == self.state.version => return Ok(()),
            Some(latest) if latest > self.state.version => {
                let check = |commit: &Actions, before: &State| scope.check(commit, before);
                self.state.advance(&self.store, log, latest, check)?;
            }
            _ => return Err(conflict("has removed the table")),
        }
        self.table = writable_schema(&self.state, self.replaces)?;
        match Layout::new(&self.table, &self.incoming) {
            Ok(layout) if layout.physical == self.layout.physical && self.keys() == keys => Ok(()),
            _ => Err(conflict("has changed the table's columns")),
        }
    }

    fn encode(&self, adds: &[Add], removes: &[Remove], time: i64) -> Result<Vec<u8>> {
        let State { protocol, metadata, .. } = &self.state;
        let info = self.commit_info(time)?;
        let mut actions = vec![Action::CommitInfo(&info)];
        if self.is_first {
            actions.extend([Action::Protocol(protocol), Action::MetaData(metadata)]);
        }
        actions.extend(removes.iter().map(Action::Remove).chain(adds.iter().map(Action::Add)));
        let mut lines = Vec::new();
        for action in actions {
            serde_json::to_writer(&mut lines, &action).map_err(Error::invalid)?;
            lines.push(b'\n');
        }
        Ok(lines)
    }

    fn commit_info(&self, time: i64) -> Result<Value> {
        let State { version, protocol, metadata, .. } = &self.state;
        let mode = match self.replaces {
            Replacement::NoTable => "ErrorIfExists",
            Replacement::Nothing => "Append",
            Replacement::Partitions | Replacement::Everything => "Overwrite",
        };
        let mut info = json!({
            "timestamp": time,
            "operation": "WRITE",
            "operationParameters":
                {"mode": mode, "partitionBy": json!(metadata.partition_columns).to_string()},
            "isBlindAppend": mode != "Overwrite",
            "engineInfo": concat!("colfmt/", env!("CARGO_PKG_VERSION")),
            "txnId": self.id.to_string(),
        });
        if protocol.has_writer_feature("inCommitTimestamp")
            && metadata.property_is("delta.enableInCommitTimestamps", "true")
        {
            let previous = read_json(&file_of(&self.store.root, *version, "json"))?.commit_info;
            let previous = previous.and_then(|info| info["inCommitTimestamp"].as_i64());
            let earliest = previous.map_or(time, |previous| previous.saturating_add(1));
            info["inCommitTimestamp"] = time.max(earliest).into();
        }
        Ok(info)
    }

    /// Creates the commit of `version`, unless another writer has.
    fn publish(&mut self, version: u64, commit: &[u8]) -> Result<bool> {
        let root = &self.store.root;
        // Whatever deletes a write's files, too eager a VACUUM or the table's removal, takes the oldest.
        if let Some(oldest) = self.paths.first()
            && !root.join(oldest).is_file()?
        {
            return Err(conflict("has deleted this write's files"));
        }
        root.join(LOG).create_folder()?;
        check_before_commit()?;
        let file = file_of(root, version, "json");
        if let Err(error) = file.write(commit, IfExists::Fail) {
            // It may have landed all the same: its answer was lost, or it was sent twice.
            match file.read() {
                Ok(found) if found == commit => {}
                Ok(_) => return Ok(false),
                Err(_) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
                Err(absent) if absent.kind() == ErrorKind::NotFound && !root.is_remote() => {
                    return Err(error);
                }
                // It may even land later, so its files stay.
                Err(_) => {
                    self.paths.clear();
                    return Err(error.context(format_args!("version {version} was not confirmed")));
                }
            }
        }
        self.paths.clear();
        self.is_first = false;
        Ok(true)
    }

    /// Writes a checkpoint of `version`, if the last one in the `log` before it is old enough.
    fn checkpoint(&self, version: u64, log: &Log) -> Result<()> {
        let metadata = &self.state.metadata;
        let interval = metadata.property("delta.checkpointInterval").and_then(|it| it.parse().ok());
        let last = log.checkpoints(version).next().map_or(0, |(version, _)| version);
        // Such a table asks for statistics in a form that is left to its other writers.
        let needs_structs = metadata.property_is("delta.checkpoint.writeStatsAsStruct", "true")
            || metadata.property_is("delta.checkpoint.writeStatsAsJson", "false");
        if needs_structs || version - last < interval.unwrap_or(DEFAULT_CHECKPOINT_INTERVAL).max(1)
        {
            return Ok(());
        }
        let log = Log::list(&self.store.root)?;
        let state = State::read(&self.store, &log, version, Detail::Everything)?;
        checkpoint::write(&self.store, &state, now())
    }
}
