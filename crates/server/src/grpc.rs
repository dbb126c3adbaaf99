//! The gRPC port. The Storage API is not built, and every call is told so: clients would retry a
//! closed port for minutes.
//!
//! The answer never depends on the call, so of HTTP/2 (RFC 9113) only the framing is needed.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt, sink};
use tokio::net::TcpStream;

const PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const WINDOW_UPDATE: u8 = 8;

const ACK: u8 = 1;
const END_STREAM_AND_HEADERS: u8 = 5;
const CONNECTION: u32 = 0;

/// A reply of headers alone, which gRPC reads as the call's final status. 12 is UNIMPLEMENTED.
const REPLY: [(&str, &str); 4] = [
    (":status", "200"),
    ("content-type", "application/grpc"),
    ("grpc-status", "12"),
    ("grpc-message", "Not implemented in Collet: the Storage API. Use the REST API."),
];

pub async fn refuse_calls(mut socket: TcpStream) -> io::Result<()> {
    let mut preface = [0; PREFACE.len()];
    socket.read_exact(&mut preface).await?;
    if preface != *PREFACE {
        return Ok(());
    }
    socket.write_all(&frame(SETTINGS, 0, CONNECTION, &[])).await?;
    loop {
        let length_and_kind = socket.read_u32().await?;
        let (length, kind) = (length_and_kind >> 8, length_and_kind as u8);
        let (flags, stream) = (socket.read_u8().await?, socket.read_u32().await?);
        let mut payload = (&mut socket).take(length.into());
        let answer = match kind {
            HEADERS => frame(HEADERS, END_STREAM_AND_HEADERS, stream, &literal_headers()),
            DATA if length > 0 => frame(WINDOW_UPDATE, 0, CONNECTION, &length.to_be_bytes()),
            SETTINGS if flags != ACK => frame(SETTINGS, ACK, CONNECTION, &[]),
            PING if flags != ACK => {
                frame(PING, ACK, CONNECTION, &payload.read_u64().await?.to_be_bytes())
            }
            _ => Vec::new(),
        };
        tokio::io::copy(&mut payload, &mut sink()).await?;
        socket.write_all(&answer).await?;
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// HPACK's plainest form, for names and values of under 127 bytes.
fn literal_headers() -> Vec<u8> {
    let literal = |(name, value): (&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    REPLY.into_iter().flat_map(literal).collect()
}
