//! What one caller may see of one table, and what it may be told of an error.

use std::io;
use std::sync::Arc;

use colfmt::table::Version;
use colfmt::{Error, ErrorKind};
use colfmt_flight_client::request::{self, Columns, Request, TableState};
use tonic::{Code, Status};

use crate::call::Call;
use crate::grants::Grant;
use crate::tables::{Snapshot, View};
use crate::ticket::{Pin, TICKET_LIFE};
use crate::token::fingerprint;

/// A table that the caller has a grant for. It need not exist.
pub struct Access<'a> {
    pub call: &'a Call,
    pub name: &'a str,
    pub grant: &'a Grant,
}

/// The state of a table that a request reads.
pub struct Opened {
    pub snapshot: Arc<Snapshot>,
    pub view: Arc<View>,
    pub is_latest: bool,
}

impl<'a> Access<'a> {
    /// For the one table that a request is about.
    pub fn new(call: &'a Call, name: &'a str) -> Result<Self, Status> {
        call.record.set_table(name);
        let grant = call.caller.grant_for(name).ok_or_else(|| no_such_table(name))?;
        call.record.set_grant(&grant.name);
        Ok(Self { call, name, grant })
    }

    pub fn latest(&self) -> Result<Arc<Snapshot>, Status> {
        let found =
            self.call.state.tables.latest(self.name).map_err(|error| self.conceal(&error))?;
        found.ok_or_else(|| no_such_table(self.name))
    }

    /// The state that `request` asks for.
    pub fn open(&self, request: &Request) -> Result<Opened, Status> {
        let (snapshot, is_latest) = self.at(request.version.as_ref())?;
        if request.fingerprint.as_ref().is_some_and(|it| *it != self.fingerprint_of(&snapshot)) {
            return Err(self.changed());
        }
        self.view_of(snapshot, is_latest)
    }

    /// The table at `version`, and whether that is its latest.
    fn at(&self, version: Option<&request::Version>) -> Result<(Arc<Snapshot>, bool), Status> {
        let latest = self.latest()?;
        let version = match version {
            None => return Ok((latest, true)),
            Some(request::Version::Number(number)) => Version::Number(*number),
            Some(request::Version::Tag(tag)) => Version::from(tag.as_str()),
        };
        if latest.dataset.version().map(Version::Number).as_ref() == Some(&version) {
            return Ok((latest, true));
        }
        if !self.grant.history {
            let cause = "the grant has no `history`, so it reads only the latest version";
            return Err(Status::permission_denied(cause));
        }
        let older = self.call.state.tables.at(&latest, version).map_err(|error| {
            self.call.record.add_error(&error);
            match (error.kind(), latest.dataset.version()) {
                (_, None) => Status::invalid_argument(format!("{:?} has no versions", self.name)),
                (ErrorKind::NotFound | ErrorKind::InvalidInput, _) => {
                    Status::not_found(format!("{:?} has no such version", self.name))
                }
                _ => self.withheld(&error),
            }
        })?;
        Ok((older, false))
    }

    /// The state that a ticket was given out for, if the caller's grant allows that today.
    pub fn open_pinned(&self, pin: &Pin) -> Result<Opened, Status> {
        // Other columns or rows would move the cuts between the endpoints.
        if pin.parts > 1 && pin.scope != self.grant.scope {
            return Err(Status::aborted(
                "the ticket was made for another grant; ask for a new one",
            ));
        }
        let is_own = pin.token == fingerprint(&self.call.caller.token);
        let is_recent = pin.issued.elapsed().is_ok_and(|age| age < TICKET_LIFE);
        let may_be_old = self.grant.history || pin.was_latest && is_own && is_recent;
        let tables = &self.call.state.tables;
        if let Some(open) = tables.by_id(pin.snapshot).filter(|_| may_be_old) {
            return self.view_of(open, pin.was_latest);
        }
        let latest = self.latest()?;
        let snapshot = match pin.version {
            None if latest.stamp == pin.stamp => Some(latest),
            Some(number) if latest.dataset.version() == Some(number) => Some(latest),
            Some(number) if may_be_old => tables.at(&latest, number.into()).ok(),
            _ => None,
        };
        let snapshot = snapshot.filter(|it| it.files == pin.files).ok_or_else(|| self.changed())?;
        self.view_of(snapshot, pin.was_latest)
    }

    pub fn view_of(&self, snapshot: Arc<Snapshot>, is_latest: bool) -> Result<Opened, Status> {
        let view = snapshot.view(self.grant).map_err(|error| self.conceal(&error))?;
        Ok(Opened { snapshot, view, is_latest })
    }

    /// What a client can send back to stay at the same rows.
    pub fn state_of(&self, snapshot: &Snapshot) -> TableState {
        let version = snapshot.dataset.version().filter(|_| self.grant.history);
        TableState { version, fingerprint: Some(self.fingerprint_of(snapshot)) }
    }

    /// A restricted caller must not test guesses at the names and sizes of files. So those are
    /// hashed with a secret: the salt, or a table's random stamp, which also outlasts a restart.
    fn fingerprint_of(&self, snapshot: &Snapshot) -> String {
        let salt = self.grant.is_restricted().then_some(self.call.state.salt);
        let number = match snapshot.dataset.version() {
            Some(version) => fingerprint(&(version, snapshot.files)),
            None => fingerprint(&(salt, snapshot.stamp)),
        };
        format!("{number:016x}")
    }

    /// Fails if the grants file no longer gives what this stream was started with.
    pub fn check_still_granted(&self) -> Result<(), Status> {
        let Some(Ok(grants)) = self.call.state.grants.as_ref().map(|file| file.current()) else {
            return Ok(());
        };
        let covers = |now: &Arc<Grant>| {
            (now.scope == self.grant.scope || !now.is_restricted())
                && now.history >= self.grant.history
                && now.write >= self.grant.write
        };
        match grants.caller(&self.call.caller.token) {
            Some(caller) if caller.grant_for(self.name).is_some_and(covers) => Ok(()),
            _ => Err(Status::permission_denied("the token's grant has changed")),
        }
    }

    /// For an error of `request`. Only a mistake in that is passed on, and without its file.
    pub fn explain(&self, error: &Error, opened: &Opened, request: &Request) -> Status {
        let is_visible = |path: &str| {
            let is_of = |name: &str| {
                path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let is_computed = matches!(&request.columns,
                Some(Columns::Computed(pairs)) if pairs.iter().any(|(name, _)| name == path));
            let schema = opened.view.dataset.schema();
            is_computed
                || schema.is_ok_and(|it| it.fields().iter().any(|field| is_of(field.name())))
        };
        // Other kinds tell of the files, unless they come from the view itself.
        let is_of_request = matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::OutOfRange)
            || error.file().is_none_or(|file| file == self.name);
        let is_safe =
            is_of_request && error.page_offset().is_none() && error.column().is_none_or(is_visible);
        match is_safe || !self.grant.is_restricted() {
            true => self.reveal(error, &opened.snapshot),
            false => self.conceal(error),
        }
    }

    /// The cause of `error` without the server's paths, unless it is a fault of the server's files.
    pub fn reveal(&self, error: &Error, snapshot: &Snapshot) -> Status {
        let code = match error.kind() {
            ErrorKind::InvalidInput => Code::InvalidArgument,
            ErrorKind::OutOfRange => Code::OutOfRange,
            ErrorKind::Unsupported => Code::Unimplemented,
            ErrorKind::Limit => Code::ResourceExhausted,
            _ => return self.conceal(error),
        };
        self.call.record.add_error(error);
        let column = error.column().map(|name| format!("column {name}: ")).unwrap_or_default();
        let root = format!("{}/", self.call.state.tables.folder.place.display());
        let message = error.message().replace(&snapshot.entry.location.to_string(), self.name);
        let message = if root.len() > 2 { message.replace(&root, "") } else { message };
        Status::new(code, format!("{column}{message}"))
    }

    /// Logs `error`, and tells the client only its kind.
    pub fn conceal(&self, error: &Error) -> Status {
        if error.kind() != ErrorKind::Cancelled {
            self.call.record.add_error(error);
        }
        self.withheld(error)
    }

    fn withheld(&self, error: &Error) -> Status {
        let is_denied =
            error.io_error().is_some_and(|it| it.kind() == io::ErrorKind::PermissionDenied);
        let (code, fault) = match error.kind() {
            ErrorKind::Cancelled => return self.call.interruption(),
            ErrorKind::Conflict => return self.changed(),
            _ if error.is_stale() => return self.changed(),
            ErrorKind::Corrupt => (Code::DataLoss, "is damaged"),
            _ if is_denied => (Code::PermissionDenied, "needs a file that the server may not use"),
            _ => (Code::Internal, "cannot serve this request"),
        };
        Status::new(code, format!("{:?} {fault}; the server's log says more", self.name))
    }

    fn changed(&self) -> Status {
        Status::aborted(format!("{:?} has changed meanwhile; start again", self.name))
    }
}

/// The same for a table that is not there, and for one that is not granted.
fn no_such_table(name: &str) -> Status {
    Status::not_found(format!("there is no table {:?}", &name[..name.floor_char_boundary(255)]))
}
