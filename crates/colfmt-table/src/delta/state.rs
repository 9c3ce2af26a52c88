//! Replays a log: a checkpoint, and then the commits after it.

use std::collections::{BTreeMap, HashMap};

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::storage::{Entry, Location};

use super::actions::{Actions, Add, DomainMetadata, Metadata, Remove, Txn, path_key};
use super::deletion_vector::DeletionVector;
use super::log::{LOG, Log};
use super::protocol::Protocol;
use super::{DeltaStore, checkpoint};
use crate::open::threads_for;

/// So many files of the log are held at once.
const WINDOW: usize = 256;

/// How much of a version is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// What reading it needs.
    Files,
    /// What a checkpoint of it needs.
    Everything,
}

/// One version of a table.
pub(super) struct State {
    pub version: u64,
    pub protocol: Protocol,
    pub metadata: Metadata,
    /// By their [`path_key`].
    pub files: HashMap<String, Add>,
    /// The program that made the last commit, if that was read.
    pub writer: Option<String>,
    /// Empty, unless everything was wanted.
    pub history: History,
}

/// The actions that only writers need.
#[derive(Default)]
pub(super) struct History {
    /// By their paths and deletion vectors.
    pub tombstones: BTreeMap<(String, Option<String>), Remove>,
    pub txns: BTreeMap<String, Txn>,
    pub domains: BTreeMap<String, DomainMetadata>,
}

impl State {
    /// A damaged checkpoint is passed over if the log before it is still there.
    pub fn read(store: &DeltaStore, log: &Log, version: u64, detail: Detail) -> Result<Self> {
        let starts = log.checkpoints(version).map(|(at, parts)| (at + 1, parts));
        let mut failure = None;
        for (first, checkpoint) in starts.chain([(0, Vec::new())]) {
            let commits = match log.commits(first, version) {
                Ok(commits) => commits,
                Err(missing) => return Err(failure.unwrap_or_else(|| lacks(version, missing))),
            };
            let mut replay = Replay::new(store, detail);
            match replay.add_checkpoint(&checkpoint) {
                Ok(()) => {
                    return replay.add_commits(&commits).and_then(|()| replay.finish(version));
                }
                Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => {
                    failure.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure.unwrap_or_else(|| lacks(version, 0)))
    }

    /// Goes on to a later `version`, and shows `observe` each commit on the way.
    pub fn advance(
        &mut self,
        store: &DeltaStore,
        log: &Log,
        version: u64,
        mut observe: impl FnMut(&Actions, &Self) -> Result<()>,
    ) -> Result<()> {
        let commits = log.commits(self.version + 1, version).map_err(|it| lacks(version, it))?;
        read_each(store, &commits, read_json, |mut actions| {
            observe(&actions, self)?;
            actions.protocol.take().into_iter().for_each(|protocol| self.protocol = protocol);
            actions.metadata.take().into_iter().for_each(|metadata| self.metadata = metadata);
            reconcile(&mut self.files, actions.adds, &actions.removes);
            Ok(())
        })?;
        self.version = version;
        Ok(())
    }
}

fn lacks(version: u64, missing: u64) -> Error {
    let cause = format_args!(
        "version {version} cannot be read: the log lacks commit {missing}, which may have been \
         cleaned up"
    );
    Error::new(ErrorKind::NotFound, cause)
}

struct Replay<'a> {
    store: &'a DeltaStore,
    detail: Detail,
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    files: HashMap<String, Add>,
    writer: Option<String>,
    history: History,
}

impl<'a> Replay<'a> {
    fn new(store: &'a DeltaStore, detail: Detail) -> Self {
        let (protocol, metadata, files, writer, history) = Default::default();
        Self { store, detail, protocol, metadata, files, writer, history }
    }

    fn add_checkpoint(&mut self, parts: &[&Entry]) -> Result<()> {
        let Self { store, detail, .. } = *self;
        let read_parquet = |file: &Location| checkpoint::read(store, file, detail);
        let is_json = parts.iter().any(|part| part.name.ends_with(".json"));
        let read = |file: &Location| if is_json { read_json(file) } else { read_parquet(file) };
        let folder = store.root.join(LOG).join("_sidecars");
        let mut sidecars = Vec::new();
        read_each(store, &Vec::from_iter(parts.iter().map(|it| &it.location)), read, |actions| {
            for sidecar in &actions.sidecars {
                // They are always in this folder, also once the table has been copied.
                let name = sidecar.path.rsplit('/').next().unwrap_or_default();
                sidecars.push(store.locate(&folder, name)?);
            }
            self.apply(actions, true);
            Ok(())
        })?;
        read_each(store, &Vec::from_iter(&sidecars), read_parquet, |actions| {
            self.apply(actions, true);
            Ok(())
        })
    }

    fn add_commits(&mut self, commits: &[&Location]) -> Result<()> {
        read_each(self.store, commits, read_json, |actions| {
            self.apply(actions, false);
            Ok(())
        })
    }

    fn apply(&mut self, actions: Actions, is_checkpoint: bool) {
        let Actions { commit_info, protocol, metadata, adds, removes, txns, domains, .. } = actions;
        self.protocol = protocol.or(self.protocol.take());
        self.metadata = metadata.or(self.metadata.take());
        self.writer = commit_info.and_then(|info| Some(info["engineInfo"].as_str()?.to_owned()));
        if self.detail == Detail::Everything {
            let history = &mut self.history;
            let key = |path: &str, vector: &_| (path_key(path), unique_id(vector));
            for remove in &removes {
                history
                    .tombstones
                    .insert(key(&remove.path, &remove.deletion_vector), remove.clone());
            }
            for add in &adds {
                history.tombstones.remove(&key(&add.path, &add.deletion_vector));
            }
            history.txns.extend(txns.into_iter().map(|txn| (txn.app_id.clone(), txn)));
            history.domains.extend(domains.into_iter().map(|it| (it.domain.clone(), it)));
        }
        reconcile(&mut self.files, adds, if is_checkpoint { &[] } else { &removes });
    }

    fn finish(self, version: u64) -> Result<State> {
        let Self { protocol, metadata, files, writer, history, .. } = self;
        let lacks = |action| {
            Error::corrupt(format_args!("the Delta Lake log has no {action} at version {version}"))
        };
        let protocol = protocol.ok_or_else(|| lacks("protocol"))?;
        let metadata = metadata.ok_or_else(|| lacks("metadata"))?;
        Ok(State { version, protocol, metadata, files, writer, history })
    }
}

/// A commit's actions have no order. A file is removed only under the deletion vector that it has.
fn reconcile(files: &mut HashMap<String, Add>, adds: Vec<Add>, removes: &[Remove]) {
    for remove in removes {
        let key = path_key(&remove.path);
        let has_vector =
            |add: &Add| unique_id(&add.deletion_vector) == unique_id(&remove.deletion_vector);
        if files.get(&key).is_some_and(has_vector) {
            files.remove(&key);
        }
    }
    files.extend(adds.into_iter().map(|add| (path_key(&add.path), add)));
}

fn unique_id(vector: &Option<Box<DeletionVector>>) -> Option<String> {
    vector.as_ref().map(|vector| vector.unique_id())
}

pub(super) fn read_json(file: &Location) -> Result<Actions> {
    let mut actions = Actions::default();
    actions.parse(&file.read()?).map_err(|error| error.with_file(file))?;
    Ok(actions)
}

/// Reads `files` side by side, and gives `take` their actions in order.
fn read_each(
    store: &DeltaStore,
    files: &[&Location],
    read: impl Fn(&Location) -> Result<Actions> + Sync,
    mut take: impl FnMut(Actions) -> Result<()>,
) -> Result<()> {
    let threads = threads_for(store.root.is_remote());
    files.chunks(WINDOW).try_for_each(|window| {
        check_interrupt()?;
        map_parallel(window.to_vec(), threads, &read)?.into_iter().try_for_each(&mut take)
    })
}
