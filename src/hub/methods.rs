//! Turns typed `async fn`s into entries that the driver can call by name.

// The crate's own types in `Method::bind` are what keeps others from implementing it.
#![allow(private_interfaces)]

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::streams::StreamBinder;
use super::{Connection, Hub, HubError};
use crate::signalr::{BindError, Invocation, write};

/// The methods of a hub, filled in by [`Hub::methods`].
pub struct Methods<H: Hub> {
    pub(super) entries: Vec<Entry<H>>,
    #[cfg(feature = "typescript")]
    pub(super) described: Vec<(&'static str, super::typescript::Describe)>,
}

pub(super) struct Entry<H: Hub> {
    /// As the hub spells it.
    pub name: &'static str,
    /// Its place in the list, by which its calls are counted.
    pub index: usize,
    pub bind: Binder<H>,
    /// What starts it, if it is a stream method.
    pub stream: Option<Box<StreamBinder<H>>>,
}

/// A call with its arguments decoded. It gives the completion, if the client wants one.
type Bound<'a> = LocalBoxFuture<'a, Result<Option<Bytes>, HubError>>;

pub(super) type Binder<H> = Box<
    dyn for<'a> Fn(&'a mut H, &'a Connection<H>, &'a Invocation) -> Result<Bound<'a>, BindError>
        + Send
        + Sync,
>;

impl<H: Hub> Methods<H> {
    pub(super) fn of_hub() -> Self {
        let mut methods = Self {
            entries: Vec::new(),
            #[cfg(feature = "typescript")]
            described: Vec::new(),
        };
        H::methods(&mut methods);
        methods
    }

    pub(super) fn find(&self, target: &str) -> Option<&Entry<H>> {
        let mut entries = self.entries.iter();
        entries.find(|entry| entry.name.eq_ignore_ascii_case(target))
    }

    /// Lets clients call `method` as `name`, which they may spell in any case.
    ///
    /// # Panics
    ///
    /// If the hub already has a method of that name.
    pub fn add<Args: 'static>(
        &mut self,
        name: &'static str,
        method: impl Method<H, Args>,
    ) -> &mut Self {
        let bind: Binder<H> =
            Box::new(move |hub, connection, call| method.bind(hub, connection, call));
        self.insert(name, bind, None)
    }

    pub(super) fn insert(
        &mut self,
        name: &'static str,
        bind: Binder<H>,
        stream: Option<Box<StreamBinder<H>>>,
    ) -> &mut Self {
        let (index, is_free) = (self.entries.len(), self.find(name).is_none());
        assert!(is_free, "{} has two methods named {name}", H::NAME);
        self.entries.push(Entry {
            name,
            index,
            bind,
            stream,
        });
        self
    }
}

/// An `async fn(&mut H, &Connection<H>, A, B, …) -> Result<R, HubError>` with up to eight
/// arguments from the client. Arguments implement `Deserialize`, and `R` implements `Serialize`.
#[diagnostic::on_unimplemented(
    note = "a hub method is `async fn(&mut self, &Connection<Self>, A, B, …) -> Result<R, HubError>`, with owned `Deserialize` arguments and a `Serialize` result"
)]
pub trait Method<H: Hub, Args>: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    fn bind<'a>(
        self,
        hub: &'a mut H,
        connection: &'a Connection<H>,
        call: &'a Invocation,
    ) -> Result<Bound<'a>, BindError>;
}

pub(super) fn complete<H: Hub>(
    connection: &Connection<H>,
    id: Option<&str>,
    result: &impl Serialize,
) -> Result<Option<Bytes>, HubError> {
    let completion = |id| write::completion(connection.peer.protocol, H::LAYOUT, id, result);
    id.map(completion).transpose().map_err(HubError::internal)
}

macro_rules! method_of_arity {
    ($($argument:ident: $Argument:ident),*) => {
        impl<H, F, R, $($Argument),*> Method<H, ($($Argument,)*)> for F
        where
            H: Hub,
            F: AsyncFn(&mut H, &Connection<H>, $($Argument),*) -> Result<R, HubError> + Copy + Send + Sync + 'static,
            R: Serialize,
            $($Argument: DeserializeOwned + 'static,)*
        {
            fn bind<'a>(
                self,
                hub: &'a mut H,
                connection: &'a Connection<H>,
                call: &'a Invocation,
            ) -> Result<Bound<'a>, BindError> {
                let depth = connection.env().config.limits.max_nesting_depth.into();
                let ($($argument,)*): ($($Argument,)*) = call.arguments.decode(depth)?;
                Ok(Box::pin(async move {
                    let result = self(hub, connection, $($argument),*).await?;
                    complete(connection, call.id.as_deref(), &result)
                }))
            }
        }
    };
}

method_of_arity!();
method_of_arity!(a1: A1);
method_of_arity!(a1: A1, a2: A2);
method_of_arity!(a1: A1, a2: A2, a3: A3);
method_of_arity!(a1: A1, a2: A2, a3: A3, a4: A4);
method_of_arity!(a1: A1, a2: A2, a3: A3, a4: A4, a5: A5);
method_of_arity!(a1: A1, a2: A2, a3: A3, a4: A4, a5: A5, a6: A6);
method_of_arity!(a1: A1, a2: A2, a3: A3, a4: A4, a5: A5, a6: A6, a7: A7);
method_of_arity!(a1: A1, a2: A2, a3: A3, a4: A4, a5: A5, a6: A6, a7: A7, a8: A8);
