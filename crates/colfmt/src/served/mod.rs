//! A table on a server as a dataset.
//!
//! Its snapshot is a batch source with the table's schema, so a scan is checked here, as any other.
//! To run, the scan is turned into a request, and the server's answer is the source that it reads.

mod columns;
mod saved;
mod scan;
#[cfg(feature = "vector")]
mod search;

use std::path::PathBuf;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_flight_client::request::{self, Request, TableState};
use colfmt_flight_client::{Answer, Client, Token, is_server_url};
use colfmt_scan::snapshot::{BatchIterator, BatchSource, Snapshot};
use colfmt_table::Version;
use colfmt_table::open::{DatasetInput, InputItem};
pub(crate) use saved::SavedServed;

use crate::{Dataset, Error, ErrorKind, Hint, OpenOptions, Result};

/// For a table of `colfmt serve`, which is opened as `grpc://host:port/table` or
/// `grpc+tls://host:port/table`.
impl OpenOptions {
    /// The token for the server's grants. It goes only to the server that is opened.
    pub fn token(mut self, token: &str) -> Self {
        self.access.token = Some(Token::new(token));
        self
    }

    /// A PEM file with the authorities that `grpc+tls://` trusts, in place of the system's.
    pub fn tls_ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.access.tls_ca = Some(path.into());
        self
    }

    /// Whether the token may go to another machine over `grpc://`, where others can read it.
    pub fn insecure(mut self, is_allowed: bool) -> Self {
        self.access.insecure = is_allowed;
        self
    }

    /// The dataset, if `input` is a table on a server.
    pub(crate) fn open_served(&self, input: &DatasetInput) -> Result<Option<Dataset>> {
        let OpenOptions { settings, formats, access, .. } = self;
        let refuse = |cause: &str, options: &[(&'static str, bool)]| {
            let Some((option, _)) = options.iter().find(|(_, is_set)| *is_set) else {
                return Ok(());
            };
            Err(Error::invalid(cause).with_hint(Hint::new("leave out", option)))
        };
        let url = input.items().iter().find_map(|item| match item {
            InputItem::Place(place) if is_server_url(place) => place.to_str(),
            _ => None,
        });
        let Some(url) = url else {
            let options = [
                ("token", access.token.is_some()),
                ("tls_ca", access.tls_ca.is_some()),
                ("insecure", access.insecure),
            ];
            return refuse("the source is not a table on a server", &options).map(|()| None);
        };
        if input.items().len() > 1 {
            return Err(Error::unsupported("a table on a server cannot be opened with others"));
        }
        let options = [
            ("branch", settings.branch.is_some()),
            ("types", !settings.retyping.types.is_empty()),
            ("int96_unit", settings.int96_unit.is_some()),
            ("format", formats.format.is_some()),
        ];
        refuse("the server decides how its tables are read", &options)?;
        let client = Client::new(url, access.clone(), settings.limits)?;
        let version = match &settings.version {
            Version::Number(number) => Some(request::Version::Number(*number)),
            Version::Tag(tag) => Some(request::Version::Tag(tag.clone())),
            _ => None,
        };
        let request = Request { table: client.table().to_owned(), version, ..Request::default() };
        let Answer { schema, num_rows, state, .. } = client.ask(&request)?;
        ServedTable { client, state, schema, num_rows }.into_dataset(self).map(Some)
    }
}

/// One version of a table on a server.
#[derive(Clone)]
pub(crate) struct ServedTable {
    client: Client,
    state: TableState,
    schema: SchemaRef,
    num_rows: Option<u64>,
}

impl ServedTable {
    pub fn version(&self) -> Option<u64> {
        self.state.version
    }

    fn into_dataset(self, options: &OpenOptions) -> Result<Dataset> {
        let table = Arc::new(self);
        let mut snapshot = Snapshot::sequential(table.clone(), options.settings.limits)?;
        if table.version().is_some() {
            snapshot = snapshot.without_labels();
        }
        Ok(Dataset::of_served(snapshot, table, options))
    }

    /// `request`, for this version of this table.
    fn pinned(&self, request: Request) -> Request {
        Request {
            table: self.client.table().to_owned(),
            version: self.state.version.map(request::Version::Number),
            fingerprint: self.state.fingerprint.clone(),
            ..request
        }
    }

    fn ask(&self, request: Request) -> Result<Answer> {
        let answer = self.client.ask(&self.pinned(request))?;
        if answer.state != self.state {
            let cause = "the table has changed since it was opened; open it again";
            return Err(Error::new(ErrorKind::Conflict, cause).with_file(self.name()));
        }
        Ok(answer)
    }
}

impl BatchSource for ServedTable {
    fn name(&self) -> &str {
        self.client.url()
    }

    fn files(&self) -> Vec<&str> {
        vec![self.name()]
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn num_rows(&self) -> Option<u64> {
        self.num_rows
    }

    fn batches(&self) -> Result<BatchIterator> {
        self.read(Request::default(), columns::Shape::plain(self.schema()), None)
    }

    fn refusal(&self, purpose: &str) -> String {
        format!(
            "a table on a server gives scans, rows by number and searches; for {purpose}, write \
             its rows as Parquet or Lance first"
        )
    }
}
