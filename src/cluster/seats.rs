//! A user's seat in Redis. The rule runs here, in Rust; Redis only compares and swaps.

use tokio::time::sleep;

use super::requests::{Destination, RETRY_PAUSE};
use super::scripts::Lua;
use super::{Cluster, command, format, unknown_fields};
use crate::backplane::{Request, StoredOwnership, Unavailable};
use crate::rules::ids::UserId;
use crate::rules::ownership::{Ownership, Retiring};

impl Cluster {
    /// Applies `change` in one atomic step. It runs again each time another node was quicker.
    /// `expected` is the first guess at the stored bytes, which are empty for no seat.
    pub async fn swap_seat(
        &self,
        user: &UserId,
        mut expected: Vec<u8>,
        mut change: impl FnMut(&mut Ownership),
    ) -> Result<StoredOwnership, Unavailable> {
        let (names, me) = (&self.names, self.me.get());
        loop {
            let (seat, new) = apply(&expected, &mut change).map_err(|error| {
                let key = names.seat(user);
                let complaint = format_args!("{key:?} in Redis cannot be read, so its user cannot log in on this node: {error}");
                self.env.journal.complain(log::Level::Error, None, complaint);
                Unavailable
            })?;
            let seated_here = seat
                .connections()
                .any(|connection| self.me.is_or_was(connection.node));

            let mut swap = Lua::SwapSeat.with_keys(&[
                names.key("nodes"),
                names.seat(user),
                names.seats_of(me),
            ]);
            swap.arg((me.to_string(), user.as_str(), &expected, &new, seated_here));
            match self.link.query(swap).await? {
                None => {
                    return Ok(StoredOwnership {
                        record: seat,
                        bytes: new,
                    });
                }
                Some(current) => expected = current,
            }
        }
    }

    pub async fn read_seat(&self, user: &UserId) -> Option<Ownership> {
        let stored = self
            .link
            .query::<Option<Vec<u8>>>(command("GET", self.names.seat(user)));
        format::decode(&stored.await.ok()??).ok()
    }

    /// Resolves once another node has retired and cleaned up a connection, or has lost its lease.
    pub async fn replace(&self, user: UserId, old: Retiring) {
        let node = old.connection.node;
        let request = Request::Replace { user, old };
        let confirmed = async {
            while !self
                .request(Destination::Node(node), request.clone())
                .await
                .unwrap_or(false)
            {
                sleep(RETRY_PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            () = confirmed => {}
            () = self.wait_for_death(node) => {}
        }
    }
}

/// Returns the changed seat and its stored form. A seat that cannot be read is an error, since a
/// newer release may have written it for an owner.
pub(super) fn apply(
    stored: &[u8],
    change: impl FnOnce(&mut Ownership),
) -> Result<(Ownership, Vec<u8>), String> {
    let encode = |seat: &Ownership| match seat.connections().next().is_none() {
        true => Vec::new(),
        false => format::encode(seat),
    };
    let known = match stored {
        [] => Ownership::default(),
        _ => format::decode(stored)?,
    };
    let mut seat = known.clone();
    change(&mut seat);
    let bytes = match encode(&seat) {
        _ if seat == known => stored.to_vec(),
        bytes if bytes.is_empty() || stored.is_empty() => bytes,
        bytes => unknown_fields::keep(stored, &format::encode(&known), bytes)?,
    };
    Ok((seat, bytes))
}
