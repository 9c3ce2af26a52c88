//! Flight's verbs.

use std::sync::Arc;

use arrow_flight::flight_descriptor::DescriptorType;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use bytes::Bytes;
use colfmt::storage::Entry;
use colfmt_flight_client::request::Request as TableRequest;
use serde_json::json;
use tonic::codegen::tokio_stream::{self, Iter};
use tonic::{Request, Response, Status, Streaming};

use crate::access::Access;
use crate::call::Call;
use crate::outbox::Outbox;
use crate::{get, put};

type Answer<T> = Result<Response<T>, Status>;
/// A stream whose items are all known.
type Items<T> = Iter<std::vec::IntoIter<Result<T, Status>>>;

pub struct Verbs;

#[tonic::async_trait]
impl FlightService for Verbs {
    type HandshakeStream = Items<HandshakeResponse>;
    type ListFlightsStream = Items<FlightInfo>;
    type DoGetStream = Items<FlightData>;
    type DoPutStream = Items<PutResult>;
    type DoExchangeStream = Items<FlightData>;
    type DoActionStream = Items<arrow_flight::Result>;
    type ListActionsStream = Items<ActionType>;

    async fn list_flights(&self, request: Request<Criteria>) -> Answer<Items<FlightInfo>> {
        call_of(request)?.0.spawn(list).await.map(items)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        let (call, descriptor) = call_of(request)?;
        call.spawn(|call| describe(call, descriptor)).await.map(Response::new)
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        Ok(self.get_flight_info(request).await?.map(|info| SchemaResult { schema: info.schema }))
    }

    /// The gate puts the outbox in the place of the empty stream.
    async fn do_get(&self, request: Request<Ticket>) -> Answer<Items<FlightData>> {
        let (call, Ticket { ticket }) = call_of(request)?;
        let outbox = Outbox::default();
        let mut response = items(Vec::new());
        response.extensions_mut().insert(outbox.clone());
        let own = outbox.clone();
        let work = call.spawn(move |call| {
            let streamed = get::stream(call, &ticket, &own);
            own.finish(streamed.clone().err().unwrap_or_else(|| Status::ok("")));
            let flushed = own.flush(call);
            call.record.finish(streamed.and(flushed).err().as_ref());
            Ok(())
        });
        let cancel = call.cancel.clone();
        let max_time = call.state.options.max_time;
        tokio::spawn(async move {
            match tokio::time::timeout(max_time, work).await {
                Ok(ended) => ended.unwrap_or_else(|panic| outbox.finish(panic)),
                Err(_) => cancel.cancel(),
            }
        });
        Ok(response)
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Items<PutResult>> {
        let (call, messages) = call_of(request)?;
        let rows = call.spawn(|call| put::append(call, messages)).await?;
        Ok(items(vec![PutResult { app_metadata: json!({ "rows": rows }).to_string().into() }]))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Answer<Items<ActionType>> {
        Ok(items(Vec::new()))
    }

    async fn handshake(
        &self,
        _: Request<Streaming<HandshakeRequest>>,
    ) -> Answer<Items<HandshakeResponse>> {
        Err(Status::unimplemented("there is no handshake; send the token with each request"))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        Err(Status::unimplemented("there is nothing to poll; use GetFlightInfo"))
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Answer<Items<FlightData>> {
        Err(Status::unimplemented("there is no exchange; use DoGet or DoPut"))
    }

    async fn do_action(&self, _: Request<Action>) -> Answer<Items<arrow_flight::Result>> {
        Err(Status::unimplemented("there are no actions"))
    }
}

/// The request that a descriptor stands for, and its JSON.
pub fn request_of(descriptor: &FlightDescriptor) -> Result<(TableRequest, Bytes), Status> {
    let json = match (descriptor.r#type(), &descriptor.path[..]) {
        (DescriptorType::Cmd, _) => descriptor.cmd.clone(),
        (DescriptorType::Path, [_, ..]) => {
            json!({ "table": descriptor.path.join("/") }).to_string().into()
        }
        _ => {
            return Err(Status::invalid_argument(
                "a descriptor is a table's name, or a request in JSON",
            ));
        }
    };
    Ok((get::parse_request(&json)?, json))
}

fn describe(call: &Call, descriptor: FlightDescriptor) -> Result<FlightInfo, Status> {
    let (request, json) = request_of(&descriptor)?;
    let access = Access::new(call, &request.table)?;
    Ok(get::info(&access, &access.open(&request)?, &request, &json)?.with_descriptor(descriptor))
}

/// A table that cannot be read is left out, and the log says why.
fn list(call: &Call) -> Result<Vec<FlightInfo>, Status> {
    let tables = &call.state.tables;
    let entries =
        tables.folder.list(|folder| call.caller.may_see_into(folder)).map_err(|error| {
            call.record.add_error(error);
            Status::internal("the server cannot list its tables; its log says why")
        })?;
    let info = |(name, entry): (&String, &Entry)| {
        let grant = call.caller.grant_for(name).filter(|_| !call.cancel.is_cancelled())?;
        let access = Access { call, name, grant };
        let latest = tables.latest_of(name, entry).map_err(|error| access.conceal(&error)).ok()?;
        let descriptor = FlightDescriptor::new_path(vec![name.clone()]);
        let (request, json) = request_of(&descriptor).ok()?;
        let info = get::info(&access, &access.view_of(latest, true).ok()?, &request, &json);
        Some(info.ok()?.with_descriptor(descriptor))
    };
    Ok(entries.iter().filter_map(info).collect())
}

fn call_of<T>(request: Request<T>) -> Result<(Arc<Call>, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    let call =
        extensions.remove().ok_or_else(|| Status::internal("the request was not admitted"))?;
    Ok((call, message))
}

fn items<T>(all: Vec<T>) -> Response<Items<T>> {
    Response::new(tokio_stream::iter(Vec::from_iter(all.into_iter().map(Ok))))
}
