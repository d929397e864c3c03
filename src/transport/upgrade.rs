//! Takes an upgrade's socket away from HTTP and starts a session on it.
//!
//! An upgrade never reaches the actix-web `App`, so its checks are made here.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use actix_codec::{Encoder, Framed, FramedParts};
use actix_http::body::{BodySize, MessageBody};
use actix_http::header::SEC_WEBSOCKET_KEY;
use actix_http::{ConnectionType, Method, Request, Response, h1, ws};
use actix_service::Service;
use actix_web::dev::ServiceResponse;
use actix_web::{HttpResponse, ResponseError};
use tokio::io::AsyncWriteExt;

use super::gate::Gate;
use super::listener::Accepted;
use crate::auth::refusal::Refusal;

/// Some proxies put `Upgrade: websocket` on every request. Those that are no upgrade go to `app`.
pub(crate) async fn take_socket<B: MessageBody + 'static>(
    gate: Arc<Gate>,
    app: impl Service<Request, Response = ServiceResponse<B>, Error = actix_web::Error>,
    request: Request,
    framed: Framed<Accepted, h1::Codec>,
) -> actix_web::Result<()> {
    let mut parts = framed.into_parts();
    if request.method() != Method::GET || !request.head().headers.contains_key(SEC_WEBSOCKET_KEY) {
        let response = match app.call(request).await {
            Ok(response) => response.map_into_boxed_body().into(),
            Err(error) => error.error_response(),
        };
        return answer(parts, response).await;
    }
    let (head, unwritten) = (request.head(), &mut parts.write_buf);
    let approved = match ws::verify_handshake(head) {
        Ok(()) => gate.approve_upgrade(head).await,
        Err(error) => Err(gate.refuse(head, None, Refusal::BadUpgrade(error))),
    };
    match approved {
        Ok(approved) => {
            let switching = ws::handshake_response(head).finish().drop_body();
            parts
                .codec
                .encode((switching, BodySize::None).into(), unwritten)?;
            gate.start_websocket(approved, parts.io.stream, &parts.read_buf, unwritten);
            Ok(())
        }
        Err(refusal) => answer(parts, refusal.error_response()).await,
    }
}

/// Writes the last response of a connection. The listener ends one whose client reads nothing.
async fn answer(
    mut parts: FramedParts<Accepted, h1::Codec>,
    response: HttpResponse,
) -> actix_web::Result<()> {
    let (mut head, body) = Response::from(response).into_parts();
    head.head_mut().set_connection_type(ConnectionType::Close);
    let (codec, unwritten) = (&mut parts.codec, &mut parts.write_buf);
    codec.encode((head, body.size()).into(), unwritten)?;
    let mut body = pin!(body);
    loop {
        parts.io.write_all_buf(unwritten).await?;
        parts.io.flush().await?;
        match poll_fn(|cx| body.as_mut().poll_next(cx)).await {
            Some(Ok(chunk)) => codec.encode(h1::Message::Chunk(Some(chunk)), unwritten)?,
            Some(Err(_)) => return Ok(()),
            None => break,
        }
    }
    codec.encode(h1::Message::Chunk(None), unwritten)?;
    parts.io.write_all_buf(unwritten).await?;
    Ok(parts.io.shutdown().await?)
}
