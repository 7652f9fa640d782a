//! CONNECT to a real proxy behind a `forward`. All that comes back through the tunnel is the reply.

use std::io;

use backlot_fakes::{Answer, Flow};
use bytes::Bytes;
use futures_util::StreamExt;
use http::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::exchange::{answer, ask_for_upgrade};
use super::{Rest, upstream};
use crate::world::relay;

pub(super) async fn open(server: TcpStream, request: Request<Bytes>) -> io::Result<Answer> {
    let Some(incoming) = Rest::take(&request) else {
        let advice = "backlot: `forward` carries CONNECT on HTTP/1.1 only\n";
        return Ok(Answer::whole(StatusCode::NOT_IMPLEMENTED, "text/plain", advice));
    };
    let mut response = ask_for_upgrade(server, upstream::for_next_hop(request)).await?;
    if !response.status().is_success() {
        return Ok(answer(response, false, ()));
    }
    let tunnel = hyper::upgrade::on(&mut response).await.map_err(io::Error::other)?;
    let incoming = incoming.filter_map(|chunk| std::future::ready(chunk.ok())).boxed();
    let (head, _) = response.into_parts();
    Ok(Answer {
        status: head.status,
        headers: head.headers,
        flow: Flow::Lasting,
        ..relay::pump(TokioIo::new(tunnel), incoming)
    })
}
