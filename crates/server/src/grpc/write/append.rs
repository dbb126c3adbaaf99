//! `AppendRows`. Requests are read ahead while a commit is under way, and those that have gathered
//! go into the next together.
//!
//! Invariant: each request gets one reply, in order, since clients match them by nothing else.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use collet_types::{Result, TableName, TableSchema};
use collet_warehouse::{StreamError, StreamResult};
use futures::{Stream, StreamExt, stream};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tonic::{Status, Streaming};

use super::api::append_rows_response::{AppendResult, Response};
use super::api::row_error::RowErrorCode;
use super::api::{self, AppendRowsResponse};
use super::errors::rpc_status;
use super::request::{AppendRowsRequest, Connection, Resolved};
use super::schema;
use crate::grpc::Caller;
use crate::grpc::status::shortened;

const READ_AHEAD_BYTES: usize = 32 << 20;
const READ_AHEAD_REQUESTS: usize = 1000;

struct Waiting {
    stream: String,
    request: Result<Resolved>,
    _room: Option<OwnedSemaphorePermit>,
}

struct Replier {
    caller: Caller,
    incoming: mpsc::Receiver<Result<Waiting, Status>>,
    waiting: VecDeque<Waiting>,
    /// Ends the call once all that came before it have their replies.
    failure: Option<Status>,
    /// As this connection last knew them.
    schemas: HashMap<TableName, Arc<TableSchema>>,
}

pub fn replies(
    caller: Caller,
    requests: Streaming<AppendRowsRequest>,
) -> impl Stream<Item = Result<AppendRowsResponse, Status>> + Send + 'static {
    let (sender, incoming) = mpsc::channel(READ_AHEAD_REQUESTS);
    tokio::spawn(async move {
        tokio::select! {
            () = read_ahead(requests, &sender) => {}
            () = sender.closed() => {}
        }
    });
    let (waiting, failure, schemas) = Default::default();
    let replier = Replier { caller, incoming, waiting, failure, schemas };
    stream::unfold(replier, |mut replier| async move {
        let replies = replier.next_replies().await?;
        Some((stream::iter(replies), replier))
    })
    .flatten()
}

async fn read_ahead(
    mut requests: Streaming<AppendRowsRequest>,
    sender: &mpsc::Sender<Result<Waiting, Status>>,
) {
    let (mut connection, room) =
        (Connection::default(), Arc::new(Semaphore::new(READ_AHEAD_BYTES)));
    while let Some(request) = requests.next().await {
        let request = match request {
            Ok(request) => request,
            Err(failure) => return drop(sender.send(Err(failure)).await),
        };
        let bytes = request.encoded_len().min(READ_AHEAD_BYTES) as u32;
        let _room = room.clone().acquire_many_owned(bytes).await.ok();
        let request = connection.resolve(request);
        _ = sender.send(Ok(Waiting { stream: connection.stream.clone(), request, _room })).await;
    }
}

impl Replier {
    /// `None` when the call has ended.
    async fn next_replies(&mut self) -> Option<Vec<Result<AppendRowsResponse, Status>>> {
        if self.waiting.is_empty() {
            if let Some(failure) = self.failure.take() {
                return Some(vec![Err(failure)]);
            }
            let mut received = Vec::new();
            if self.incoming.recv_many(&mut received, READ_AHEAD_REQUESTS).await == 0 {
                return None;
            }
            for request in received {
                match request {
                    Ok(request) => self.waiting.push_back(request),
                    Err(failure) => self.failure = Some(failure),
                }
            }
        }
        let (outcomes, mut updated_schema) = self.append_first_run().await;
        let answered = self.waiting.drain(..outcomes.len()).zip(outcomes);
        let replies = answered.map(|(waiting, outcome)| {
            // Clients look for a new schema only in a success.
            let updated_schema = updated_schema.take_if(|_| outcome.is_ok());
            Ok(AppendRowsResponse { updated_schema, ..reply(waiting.stream, outcome) })
        });
        Some(replies.collect())
    }

    /// Tries the first requests, as far as they have one stream and one writer's schema.
    async fn append_first_run(
        &mut self,
    ) -> (Vec<StreamResult<Option<u64>>>, Option<api::TableSchema>) {
        let first = match self.waiting.front().map(|waiting| &waiting.request) {
            None => return (Vec::new(), None),
            Some(Err(error)) => return (vec![Err(error.clone().into())], None),
            Some(Ok(first)) => first,
        };
        let (name, writer) = (first.stream.clone(), first.writer.clone());
        let appends: Vec<_> = (self.waiting.iter())
            .map_while(|waiting| waiting.request.as_ref().ok())
            .take_while(|next| next.stream == name && Arc::ptr_eq(&next.writer, &writer))
            .map(|next| next.append.clone())
            .collect();
        let (table, count) = (name.table.clone(), appends.len());
        let Caller { warehouse, principal, .. } = &self.caller;
        match warehouse.append_to_stream(principal, name, writer, appends).await {
            Err(error) => (vec![Err(error); count], None),
            Ok(appended) => {
                let known = self.schemas.entry(table).or_insert_with(|| appended.schema.clone());
                let is_news =
                    *known != appended.schema && appended.outcomes.iter().any(Result::is_ok);
                if is_news {
                    *known = appended.schema;
                }
                (appended.outcomes, is_news.then(|| schema::of_table(known)))
            }
        }
    }
}

fn reply(write_stream: String, outcome: Result<Option<u64>, StreamError>) -> AppendRowsResponse {
    let (response, rows) = match outcome {
        Ok(offset) => {
            let offset = offset.map(|offset| offset as i64);
            (Response::AppendResult(AppendResult { offset }), Vec::new())
        }
        Err(error) => (Response::Error(rpc_status(&error, &write_stream)), error.rows),
    };
    let row_error = |(index, message)| api::RowError {
        index: index as i64,
        code: RowErrorCode::FieldsError.into(),
        message: shortened(message),
    };
    AppendRowsResponse {
        updated_schema: None,
        row_errors: rows.into_iter().map(row_error).collect(),
        write_stream,
        response: Some(response),
    }
}
