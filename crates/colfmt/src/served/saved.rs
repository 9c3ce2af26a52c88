//! A table on a server as plain data, from which another process reads the same version.

use std::io;

use arrow_schema::SchemaRef;
use colfmt_flight_client::request::TableState;
use colfmt_flight_client::{Access, Client};
use serde::{Deserialize, Serialize};

use super::ServedTable;
use crate::dataset::saved::Secrets;
use crate::{Dataset, Error, OpenOptions, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedServed {
    url: String,
    access: Access,
    lacks_token: bool,
    state: TableState,
    num_rows: Option<u64>,
}

impl SavedServed {
    pub fn new(table: &ServedTable, secrets: Secrets) -> Self {
        let mut access = table.client.access().clone();
        let lacks_token = access.token.take_if(|_| secrets == Secrets::Withhold).is_some();
        let url = table.client.url().to_owned();
        Self { url, access, lacks_token, state: table.state.clone(), num_rows: table.num_rows }
    }

    pub fn open(self, schema: SchemaRef, options: &OpenOptions) -> Result<Dataset> {
        let Self { url, access, lacks_token, state, num_rows } = self;
        if lacks_token {
            let cause = "it was pickled or serialized without its token; open it in this process";
            let error = Error::from(io::Error::new(io::ErrorKind::PermissionDenied, cause));
            return Err(error.with_file(url));
        }
        let client = Client::new(&url, access, options.settings.limits)?;
        ServedTable { client, state, schema, num_rows }.into_dataset(options)
    }
}
