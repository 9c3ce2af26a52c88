//! Lets a request in or refuses it, by its headers alone. A stranger's body is never read.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_flight::flight_service_server::FlightServiceServer;
use colfmt::CancelToken;
use http_body_util::BodyExt;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, Request, Response};
use tonic::codegen::{BoxFuture, Service};
use tonic::transport::server::TlsConnectInfo;

use crate::call::{Call, CancelOnDrop, Record};
use crate::connections::Peer;
use crate::grants::Caller;
use crate::outbox::Outbox;
use crate::server::State;
use crate::service::Verbs;
use crate::ticket::SEAL_BYTES;
use crate::token::{Sha256, sha256};

const MAX_REQUEST_BYTES: usize = 4 << 20;
/// Of each message of a `DoPut`. pyarrow sends a table's chunks as they are.
pub const MAX_PUT_MESSAGE_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Gate(Arc<State>);

impl Gate {
    pub fn new(state: Arc<State>) -> Self {
        Self(state)
    }

    fn admit(&self, request: &Request<Body>, record: &Arc<Record>) -> Result<Arc<Call>, Status> {
        let state = self.0.clone();
        let caller = match &state.grants {
            None => Caller::anonymous(),
            Some(file) => {
                let grants = file.current().map_err(|error| {
                    record.add_error(error);
                    Status::unavailable("the server cannot read its grants; its log says why")
                })?;
                let unknown = || Status::unauthenticated("the server does not know this token");
                grants.caller(&token_of(request.headers())?).ok_or_else(unknown)?
            }
        };
        record.set_grant(&caller.name());
        let stream = state.streams.take(&caller)?;
        Ok(Arc::new(Call {
            state,
            caller,
            cancel: CancelToken::new(),
            _stream: stream,
            _connection: peer_of(request).map(Peer::admit),
            record: record.clone(),
        }))
    }

    async fn answer(
        &self,
        mut request: Request<Body>,
        record: &Arc<Record>,
    ) -> Result<Response<Body>, Status> {
        let call = self.admit(&request, record)?;
        let cancel = CancelOnDrop(call.cancel.clone());
        request.extensions_mut().insert(call);
        let max_bytes = match method_of(&request) {
            "DoPut" => MAX_PUT_MESSAGE_BYTES,
            "DoGet" => MAX_REQUEST_BYTES + 2 * SEAL_BYTES,
            _ => MAX_REQUEST_BYTES,
        };
        // tonic takes a cancelled upload for one that has ended, which would be committed.
        let cut_off = |_| Status::aborted("the client has left before the end");
        let request = request.map(|body| body.map_err(cut_off));
        let mut verbs = FlightServiceServer::new(Verbs).max_decoding_message_size(max_bytes);
        let answered = tokio::time::timeout(self.0.options.max_time, verbs.call(request)).await;
        let Ok(mut response) = answered.map_err(|_| self.0.too_long())?;
        if let Some(outbox) = response.extensions_mut().remove::<Outbox>() {
            return Ok(response.map(|_| Body::new(outbox.into_body(cancel))));
        }
        record.finish(Status::from_header_map(response.headers()).as_ref());
        Ok(response)
    }
}

impl State {
    pub fn too_long(&self) -> Status {
        let limit = humantime::format_duration(self.options.max_time);
        Status::deadline_exceeded(format!("the request took longer than the limit of {limit}"))
    }

    pub fn too_idle(&self) -> Status {
        let limit = humantime::format_duration(self.options.idle_timeout);
        Status::deadline_exceeded(format!("the client was idle for the limit of {limit}"))
    }
}

impl Service<Request<Body>> for Gate {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let gate = self.clone();
        let address = peer_of(&request).map(|peer| peer.address);
        let record = Record::new(&gate.0.options.log, method_of(&request), address);
        Box::pin(async move {
            let record = Arc::new(record);
            Ok(gate.answer(request, &record).await.unwrap_or_else(|refusal| {
                record.finish(Some(&refusal));
                refusal.into_http()
            }))
        })
    }
}

fn token_of(headers: &HeaderMap) -> Result<Sha256, Status> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|value| value.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            Ok(sha256(token.trim().as_bytes()))
        }
        _ => Err(Status::unauthenticated("send a token, in the header `authorization: Bearer …`")),
    }
}

fn method_of(request: &Request<Body>) -> &str {
    request.uri().path().rsplit('/').next().unwrap_or_default()
}

fn peer_of(request: &Request<Body>) -> Option<&Arc<Peer>> {
    let extensions = request.extensions();
    let with_tls = extensions.get::<TlsConnectInfo<Arc<Peer>>>().map(TlsConnectInfo::get_ref);
    with_tls.or_else(|| extensions.get())
}
