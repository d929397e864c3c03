//! Accepts sockets and speaks HTTP on them until they become websockets.
//!
//! Every thread accepts for itself from the one listening socket, so a connection never changes
//! threads, and a busy thread takes fewer.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use actix_http::error::{DispatchError, ParseError};
use actix_service::{Service, ServiceFactory};
use futures_util::TryFutureExt;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};

use super::pending::{PendingPlace, PendingSockets};
use super::tls::Tls;
use crate::actors::session::ByteStream;
use crate::delivery::wake_queue::WakeQueue;
use crate::environment::Environment;
use crate::error::server::{ServerError, ServerErrorKind};

const BACKLOG: i32 = 4096;
/// An HTTP exchange is dropped when nothing was written to it for a whole such interval, plus the
/// time that an idle connection is kept.
const ANSWER_CHECK: Duration = Duration::from_secs(15);
/// A request is large once this much has been read with no answer.
const LARGE_REQUEST: usize = 16 * 1024;
/// The pause after a failed accept, as when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) fn bind(
    address: SocketAddr,
    flag: &str,
) -> Result<(std::net::TcpListener, SocketAddr), ServerError> {
    let bind = || -> io::Result<_> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        #[cfg(unix)]
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit this.
        socket.set_tcp_nodelay(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let listener = std::net::TcpListener::from(socket);
        let bound = listener.local_addr()?;
        Ok((listener, bound))
    };
    bind().map_err(|error| {
        ServerError::new(format!("cannot listen on {address}: {error}; see {flag}"))
            .caused_by(ServerErrorKind::Listen, error)
    })
}

/// Serves `http` until the server has finished. Each socket takes a place among the `pending`.
pub(crate) async fn serve<F>(
    env: &Arc<Environment>,
    listener: std::net::TcpListener,
    pending: Arc<PendingSockets>,
    keep_alive: Duration,
    tls: Option<Tls>,
    http: F,
) -> io::Result<()>
where
    F: ServiceFactory<(Accepted, Option<SocketAddr>), Config = (), Error = DispatchError>,
    F::Service: 'static,
{
    let listener = TcpListener::from_std(listener)?;
    let http = http
        .new_service(())
        .await
        .map_err(|_| io::Error::other("an HTTP route could not start"))?;
    let (http, wake_queue) = (Rc::new(http), WakeQueue::start());
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((stream, from)) => {
                    // Taken after the accept, so that an idle thread holds none.
                    let place = pending.admit(from).await;
                    let (env, http, tls) = (env.clone(), http.clone(), tls.clone());
                    actix::spawn(wake_queue.clone().pace(async move {
                        let serving = async {
                            let stream = match tls {
                                None => Box::new(stream),
                                // Boxed, or every plain socket would carry room for the handshake.
                                Some(tls) => Box::pin(tls.accept(&env, stream, from)).await?,
                            };
                            let socket = Accepted {
                                stream,
                                place: place.clone(),
                                unanswered: 0,
                            };
                            let exchange = http.call((socket, Some(from)));
                            let exchange =
                                exchange.inspect_err(|it| report_bad_http(&env, from, it));
                            while_answered(exchange, &place.is_answered, ANSWER_CHECK + keep_alive)
                                .await;
                            Some(())
                        };
                        tokio::select! {
                            biased;
                            () = place.evicted() => report_eviction(&env, from),
                            _ = serving => {}
                        }
                    }));
                }
                Err(error) => {
                    let complaint = format_args!("cannot accept a connection: {error}");
                    env.journal.complain(log::Level::Warn, None, complaint);
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    tokio::select! {
        () = env.shutdown.finished.cancelled() => Ok(()),
        never = accepting => never,
    }
}

/// Counts a request that was refused before any route saw it. Other endings concern only the
/// client.
fn report_bad_http(env: &Environment, from: SocketAddr, error: &DispatchError) {
    let cause = match error {
        DispatchError::Parse(ParseError::TooLarge) => "the request's headers are too large",
        DispatchError::Parse(_) => {
            "not a valid HTTP/1 request; is the client speaking TLS or HTTP/2?"
        }
        _ => return,
    };
    env.journal
        .refused("bad_request", &cause, from.ip().to_canonical(), None);
}

fn report_eviction(env: &Environment, from: SocketAddr) {
    let cause = "closed to make room for another socket; see --max-pending-sockets";
    env.journal
        .refused("evicted", &cause, from.ip().to_canonical(), None);
}

/// Ends an exchange in which nothing is written any more, as behind a body that never comes.
async fn while_answered(exchange: impl Future, answered: &Cell<bool>, patience: Duration) {
    let mut exchange = pin!(exchange);
    while tokio::time::timeout(patience, &mut exchange).await.is_err() && answered.take() {}
}

/// A socket, and its place among those that are not a connection yet.
pub(crate) struct Accepted {
    pub stream: Box<dyn ByteStream>,
    pub place: Rc<PendingPlace>,
    /// The bytes read since the last write.
    unanswered: usize,
}

impl ByteStream for TcpStream {
    fn abort(&self) {
        // Failing that, the kernel gives up on the client by itself.
        let _ = SockRef::from(self).set_linger(Some(Duration::ZERO));
    }

    #[cfg(target_os = "linux")]
    fn limit_delivery(&self, limit: Duration) {
        // Failing that, the kernel's own limit of about 15 minutes holds.
        let _ = SockRef::from(self).set_tcp_user_timeout(Some(limit));
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if (LARGE_REQUEST..usize::MAX).contains(&self.unanswered) {
            self.unanswered = usize::MAX;
            self.place.note_large_request();
            // The sockets that this evicts close before it takes more memory.
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        self.unanswered = self.unanswered.saturating_add(buf.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, buf));
        self.place.is_answered.set(true);
        self.unanswered = 0;
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_exchange_lasts_only_while_it_is_answered() {
        let answered = Cell::new(false);
        let exchange = async {
            for _ in 0..6 {
                answered.set(true);
                tokio::time::sleep(Duration::from_secs(10)).await;
            }
            std::future::pending::<()>().await;
        };
        let began = tokio::time::Instant::now();
        while_answered(exchange, &answered, ANSWER_CHECK).await;
        assert_eq!(began.elapsed().as_secs(), 75);
    }
}
