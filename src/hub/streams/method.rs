//! Turns typed `async fn`s with streams among their parameters into running streams.

// The crate's own types in `StreamMethod::bind` are what keeps others from implementing it.
#![allow(private_interfaces)]

use std::cell::Cell;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, vec};

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use serde::de::{DeserializeOwned, Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Streams;
use super::ends::{Download, Run, Upload};
use crate::hub::driver::{bind_failure, call_failure, finish_call, guarded};
use crate::hub::methods::{Binder, Entry, complete};
use crate::hub::{Connection, Hub, HubError, Methods};
use crate::signalr::{BindError, Invocation, write};

/// An `async fn(&Connection<H>, A, B, …) -> Result<R, HubError>` with up to six further parameters.
/// Each is an [`Upload`], a [`Download`], or an argument that implements `Deserialize`.
#[diagnostic::on_unimplemented(
    note = "a stream method is `async fn(&Connection<Self>, A, B, …) -> Result<R, HubError>` with no `self`, whose parameters are `Upload<T>`, `Download<T>` or owned `Deserialize` arguments"
)]
pub trait StreamMethod<H: Hub, Args>: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const UPLOADS: usize;
    #[doc(hidden)]
    const HAS_DOWNLOAD: bool;
    #[doc(hidden)]
    fn bind(self, connection: Rc<Connection<H>>, call: &Invocation, max_depth: usize) -> Bound;
}

/// A method with its arguments decoded, and the ids of the call's uploads.
type Bound = Result<(Unopened<Running>, Vec<String>), BindError>;
/// A running method. It gives the completion, if the client wants one.
type Running = LocalBoxFuture<'static, Result<Option<Bytes>, HubError>>;
/// Becomes a `T` once the call's streams exist.
type Unopened<T> = Box<dyn FnOnce(&mut Ends) -> T>;
type Bind<H> = Box<dyn Fn(Rc<Connection<H>>, &Invocation, usize) -> Bound + Send + Sync>;

pub(in crate::hub) struct StreamBinder<H: Hub> {
    pub has_download: bool,
    uploads: usize,
    bind: Bind<H>,
}

impl<H: Hub> Methods<H> {
    /// Lets clients call `method` as `name`, with streams. It runs beside the connection's other
    /// calls, so it has no `self`. One that has a [`Download`] is dropped at its next `await` if
    /// the client cancels it or the connection ends. Any other runs to its end, as a call does.
    ///
    /// A client calls a method that has a [`Download`] with `stream`, and gets its items and no
    /// result. It calls any other with `invoke` or `send`. The hub's [filter](Hub::filter) decides
    /// whether the method starts, and does not wait for it.
    ///
    /// # Panics
    ///
    /// If the hub already has a method of that name.
    pub fn add_stream<Args: 'static, M: StreamMethod<H, Args>>(
        &mut self,
        name: &'static str,
        method: M,
    ) -> &mut Self {
        let stream = StreamBinder {
            has_download: M::HAS_DOWNLOAD,
            uploads: M::UPLOADS,
            bind: Box::new(move |connection, call, depth| method.bind(connection, call, depth)),
        };
        // The call that the filter runs does nothing. `start` follows if the filter lets it pass.
        let nothing: Binder<H> = Box::new(|_, _, _| Ok(Box::pin(async { Ok(None) })));
        self.insert(name, nothing, Some(Box::new(stream)))
    }
}

/// Starts the method of a call that the filter has let pass. The error is the text for the client.
pub(in crate::hub) fn start<H: Hub>(
    connection: &Rc<Connection<H>>,
    streams: &Streams,
    call: &Invocation,
    method: &Entry<H>,
    time_to_start: Duration,
) -> Result<(), String> {
    let (index, name, Some(binder)) = (method.index, method.name, &method.stream) else {
        return Ok(());
    };
    let limits = &connection.env().config.limits;
    let refuse = |reason: String| HubError::new(reason).text(name);
    if streams.running.borrow().len() >= limits.max_streams {
        return Err(refuse(format!(
            "Too many streams; the limit is {}.",
            limits.max_streams
        )));
    }
    let max_depth = limits.max_nesting_depth.into();
    let (open, upload_ids) = (binder.bind)(connection.clone(), call, max_depth)
        .map_err(|it| bind_failure(connection, name, it))?;
    if upload_ids.len() != binder.uploads {
        let (sent, expected) = (upload_ids.len(), binder.uploads);
        return Err(refuse(format!(
            "Client sent {sent} stream(s), Hub method expects {expected}."
        )));
    }

    let id = call.id.as_deref().map(bytestring::ByteString::from);
    let download_id = id.clone().filter(|_| binder.has_download);
    let mut wanted = upload_ids.clone();
    // Some clients give an upload the id of its call.
    let own_id = download_id.as_deref().map(String::from);
    wanted.extend(own_id.filter(|id| !upload_ids.contains(id)));
    let count = wanted.len();
    wanted.retain(|id| streams.shared.arrivals.borrow_mut().claim(id));
    let run = Rc::new(Run {
        shared: streams.shared.clone(),
        peer: connection.peer.clone(),
        layout: H::LAYOUT,
        max_depth,
        max_item_size: limits.max_outbound_queue / 2,
        id,
        claimed: wanted,
        has_ended: Cell::new(false),
    });
    if run.claimed.len() < count {
        run.end();
        return Err(refuse("A stream with this id is in use.".into()));
    }

    let mut method = open(&mut Ends {
        run: run.clone(),
        upload_ids: upload_ids.into_iter(),
    });
    let connection = connection.clone();
    streams.running.borrow_mut().push(Box::pin(async move {
        let arrivals = &run.shared.arrivals;
        let is_cancelled = || {
            download_id
                .as_ref()
                .is_some_and(|id| arrivals.borrow().is_cancelled(id))
        };
        let (me, is_download) = (&*connection, download_id.is_some());
        let until_cancelled = poll_fn(move |cx| {
            if is_cancelled() {
                return Poll::Ready(Ok(None));
            }
            let polled = method.as_mut().poll(cx);
            if is_download {
                // Even after `run_to_end`, or it would wait for a reader who has gone.
                me.cancel_on_disconnect();
            }
            polled
        });
        let is_cancellable = Cell::new(is_download);
        let outcome = guarded(&connection, name, &is_cancellable, until_cancelled).await;
        run.end();
        let outcome = match (outcome, &download_id) {
            (Some(Ok(_)), Some(id)) => Ok(Some(write::end_of_stream(run.peer.protocol, id))),
            (Some(Ok(completion)), None) => Ok(completion),
            (failed, _) => Err(call_failure(&connection, name, failed.and_then(Result::err)).await),
        };
        // A stream lasts as long as its client likes, which says nothing of the method's speed.
        finish_call(
            &connection,
            Some(index),
            run.id.as_deref(),
            outcome,
            time_to_start,
        );
    }));
    Ok(())
}

/// Hands out a run's streams in the order of the method's parameters.
struct Ends {
    run: Rc<Run>,
    upload_ids: vec::IntoIter<String>,
}

trait Parameter: Sized + 'static {
    const IS_UPLOAD: bool = false;
    const IS_DOWNLOAD: bool = false;
    /// Takes what it needs from the call's arguments, among which streams have no place.
    fn read<'de, S: SeqAccess<'de>>(arguments: &mut S) -> Result<Unopened<Self>, S::Error>;
}

impl<T: DeserializeOwned + 'static> Parameter for T {
    fn read<'de, S: SeqAccess<'de>>(arguments: &mut S) -> Result<Unopened<T>, S::Error> {
        let missing = || Error::custom("too few arguments");
        let argument: T = arguments.next_element()?.ok_or_else(missing)?;
        Ok(Box::new(|_| argument))
    }
}

impl<T: DeserializeOwned + 'static> Parameter for Upload<T> {
    const IS_UPLOAD: bool = true;

    fn read<'de, S: SeqAccess<'de>>(_: &mut S) -> Result<Unopened<Self>, S::Error> {
        Ok(Box::new(|ends| Self {
            run: ends.run.clone(),
            id: ends.upload_ids.next().unwrap_or_default(),
            items: PhantomData,
        }))
    }
}

impl<T: Serialize + ?Sized + 'static> Parameter for Download<T> {
    const IS_DOWNLOAD: bool = true;

    fn read<'de, S: SeqAccess<'de>>(_: &mut S) -> Result<Unopened<Self>, S::Error> {
        Ok(Box::new(|ends| Self {
            run: ends.run.clone(),
            items: PhantomData,
        }))
    }
}

/// A tuple of parameters.
trait Parameters: Sized {
    fn read<'de, S: SeqAccess<'de>>(arguments: S) -> Result<Unopened<Self>, S::Error>;
}

/// The parameters `P`, with their arguments decoded.
struct Decoded<P>(Unopened<P>);

impl<'de, P: Parameters> Deserialize<'de> for Decoded<P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct List<P>(PhantomData<P>);

        impl<'de, P: Parameters> Visitor<'de> for List<P> {
            type Value = Decoded<P>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a list of arguments")
            }

            fn visit_seq<S: SeqAccess<'de>>(self, arguments: S) -> Result<Decoded<P>, S::Error> {
                P::read(arguments).map(Decoded)
            }
        }

        deserializer.deserialize_seq(List(PhantomData))
    }
}

macro_rules! stream_method_of_arity {
    ($($value:ident: $P:ident),+) => {
        impl<$($P: Parameter),+> Parameters for ($($P,)+) {
            fn read<'de, S: SeqAccess<'de>>(mut arguments: S) -> Result<Unopened<Self>, S::Error> {
                $(let $value = $P::read(&mut arguments)?;)+
                Ok(Box::new(|ends| ($($value(ends),)+)))
            }
        }

        impl<H: Hub, F, R: Serialize, $($P: Parameter),+> StreamMethod<H, ($($P,)+)> for F
        where
            F: AsyncFn(&Connection<H>, $($P),+) -> Result<R, HubError> + Copy + Send + Sync + 'static,
        {
            const UPLOADS: usize = 0 $(+ $P::IS_UPLOAD as usize)+;
            const HAS_DOWNLOAD: bool = $($P::IS_DOWNLOAD)||+;

            fn bind(self, connection: Rc<Connection<H>>, call: &Invocation, max_depth: usize) -> Bound {
                let (Decoded::<($($P,)+)>(open), upload_ids) = call.arguments.decode_with_streams(max_depth)?;
                let method: Unopened<Running> = Box::new(move |ends| {
                    let (($($value,)+), id) = (open(ends), ends.run.id.clone());
                    Box::pin(async move {
                        let result = self(&connection, $($value),+).await?;
                        complete(&connection, id.as_deref(), &result)
                    })
                });
                Ok((method, upload_ids))
            }
        }
    };
}

stream_method_of_arity!(a1: P1);
stream_method_of_arity!(a1: P1, a2: P2);
stream_method_of_arity!(a1: P1, a2: P2, a3: P3);
stream_method_of_arity!(a1: P1, a2: P2, a3: P3, a4: P4);
stream_method_of_arity!(a1: P1, a2: P2, a3: P3, a4: P4, a5: P5);
stream_method_of_arity!(a1: P1, a2: P2, a3: P3, a4: P4, a5: P5, a6: P6);
