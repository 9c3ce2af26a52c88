//! The connection to one table of a server.

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{FlightData, FlightDescriptor, Ticket};
use colfmt_common::process::PerProcess;
use colfmt_common::{Error, Hint, Limits, Result};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Status, Streaming};

use crate::address::Address;
use crate::request::Request;
use crate::runtime::{runtime, wait};
use crate::status::{error_of, root_cause};
use crate::{Access, Answer, Batches};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A request has no deadline, since a filter may take any time to find a row. A ping tells whether
/// a silent server is still there.
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// How far the server may be ahead of a stream's reader.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const FRAME_BYTES: u32 = 1 << 20;
/// The most that HTTP/2 allows for a window, and Protocol Buffers for a message.
const MAX_BYTES: u32 = i32::MAX as u32;

/// Sends requests about one table. It connects when it is first used, and again in a forked child.
/// Clones share the connection.
#[derive(Clone)]
pub struct Client(Arc<ClientState>);

struct ClientState {
    url: String,
    address: Address,
    access: Access,
    limits: Limits,
    channel: PerProcess<Channel>,
}

impl Client {
    /// A client of the table at `url`. The `limits` bound what the server's messages may ask for.
    pub fn new(url: &str, mut access: Access, limits: Limits) -> Result<Self> {
        let address = Address::parse(url)?;
        if access.token.is_some() && address.is_exposed() && !access.insecure {
            let cause = "the token would cross the network unencrypted; use grpc+tls://";
            let hint = Hint::new("to send it anyway, pass", "insecure").value(true);
            return Err(Error::invalid(cause).with_file(url).with_hint(hint));
        }
        if access.tls_ca.is_some() && !address.is_tls {
            let hint = Hint::new("or leave out", "tls_ca");
            let cause = "this URL is for a server without TLS; use grpc+tls://";
            return Err(Error::invalid(cause).with_file(url).with_hint(hint));
        }
        // A child may connect from another working directory.
        access.tls_ca = access.tls_ca.map(std::path::absolute).transpose()?;
        let url = url.to_owned();
        Ok(Self(Arc::new(ClientState { url, address, access, limits, channel: PerProcess::new() })))
    }

    /// The URL that it was made with.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// The table's name on the server.
    pub fn table(&self) -> &str {
        &self.0.address.table
    }

    /// How it reaches the server.
    pub fn access(&self) -> &Access {
        &self.0.access
    }

    /// Asks what `request` gives. No rows are sent yet.
    pub fn ask(&self, request: &Request) -> Result<Answer> {
        let ask = || {
            let call = self.authorized(FlightDescriptor::new_cmd(json(request)?))?;
            let mut service = self.service()?;
            let info = wait(async move { service.get_flight_info(call).await })?;
            Answer::new(self.clone(), info.map_err(|status| self.error(&status))?.into_inner())
        };
        ask().map_err(|error| error.with_file(self.url()))
    }

    /// The rows of `request` in one round trip, since `colfmt serve` takes a request as a ticket.
    pub fn get(&self, request: &Request) -> Result<Batches> {
        Ok(Batches::new(self.clone(), vec![Ticket::new(json(request)?)], None))
    }

    pub(crate) fn redeem(&self, ticket: Ticket) -> Result<Streaming<FlightData>> {
        let call = self.authorized(ticket)?;
        let mut service = self.service()?;
        let stream = wait(async move { service.do_get(call).await })?;
        Ok(stream.map_err(|status| self.error(&status))?.into_inner())
    }

    pub(crate) fn error(&self, status: &Status) -> Error {
        error_of(status, self.0.access.token.as_ref())
    }

    pub(crate) fn read_options(&self) -> colfmt_ipc::ReadOptions {
        colfmt_ipc::ReadOptions::new().limits(self.0.limits)
    }

    fn authorized<T>(&self, message: T) -> Result<tonic::Request<T>> {
        let mut call = tonic::Request::new(message);
        if let Some(token) = &self.0.access.token {
            call.metadata_mut().insert("authorization", token.header()?);
        }
        Ok(call)
    }

    fn service(&self) -> Result<FlightServiceClient<Channel>> {
        let channel = self.0.channel.get(|| {
            let endpoint = self.endpoint()?;
            let _context = runtime()?.enter();
            Ok(endpoint.connect_lazy())
        })?;
        Ok(FlightServiceClient::new(channel.clone()).max_decoding_message_size(MAX_BYTES as usize))
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let endpoint = Endpoint::from_shared(self.0.address.origin())
            .map_err(|error| Error::invalid(root_cause(&error)))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .max_frame_size(FRAME_BYTES)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            // Streams that nobody reads must leave room for the others.
            .initial_connection_window_size(MAX_BYTES);
        if !self.0.address.is_tls {
            return Ok(endpoint);
        }
        let tls = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        let tls = match &self.0.access.tls_ca {
            Some(path) => {
                let pem = std::fs::read(path);
                let pem = pem.map_err(|error| Error::from(error).with_file(path.display()))?;
                tls.ca_certificate(Certificate::from_pem(pem))
            }
            None => tls.with_native_roots(),
        };
        let unusable = |error| Error::invalid(root_cause(&error)).context("TLS cannot be set up");
        endpoint.tls_config(tls).map_err(unusable)
    }
}

fn json(request: &Request) -> Result<Vec<u8>> {
    serde_json::to_vec(request).map_err(Error::invalid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Token;

    /// Making a client connects to nothing.
    #[test]
    fn a_token_leaves_the_machine_unencrypted_only_if_that_is_asked_for() {
        let new = |url, insecure| {
            let access = Access { token: Some(Token::new("sesame")), insecure, tls_ca: None };
            assert!(!format!("{access:?}").contains("sesame"));
            Client::new(url, access, Limits::default())
        };
        let error = new("grpc://lake.test/a", false).err().unwrap();
        assert_eq!(error.hints()[0].option, "insecure");
        assert!(new("grpc://lake.test/a", true).is_ok());
        assert!(new("grpc+tls://lake.test/a", false).is_ok());
    }
}
