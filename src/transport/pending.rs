//! The sockets that are not a connection yet, and who has to go when there are too many.
//!
//! Anyone can open one and say nothing, so a full table makes room: whoever has the most sockets
//! loses their oldest. A socket is its address's until it shows a token, and then its user's. Behind
//! a proxy every address is the same, and the oldest go because a real request takes a moment.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_http::ConnectionType;
use actix_web::HttpRequest;
use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use crate::rules::ids::UserId;

/// The time that a party's sockets have between them before one may be evicted.
const SHARED_GRACE: Duration = Duration::from_secs(5);
/// Enough for a distant client's TLS handshake and request.
const LEAST_GRACE: Duration = Duration::from_millis(500);
const RECHECK: Duration = Duration::from_millis(50);
/// Finding the largest party takes a pass over the table, so each pass evicts this part of it.
const EVICTED_PART: usize = 16;
/// A socket that has sent a large request keeps a buffer of up to 128 KiB. This many may.
const MAX_LARGE: usize = 256;

pub(crate) struct PendingSockets {
    limit: usize,
    least_grace: Duration,
    places: Arc<Semaphore>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    occupants: HashMap<SocketAddr, Occupant>,
    /// Those that have sent a large request, the latest last.
    large: VecDeque<SocketAddr>,
}

struct Occupant {
    party: Party,
    /// `None` while it must not be evicted.
    since: Option<Instant>,
    is_large: bool,
    evicted: Arc<Notify>,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Party {
    Address(IpAddr),
    User(UserId),
}

/// A socket's place, which its requests share. It is given up when the socket is done with HTTP.
pub(crate) struct PendingPlace {
    sockets: Arc<PendingSockets>,
    from: SocketAddr,
    evicted: Arc<Notify>,
    /// The server has written to the socket, or is at work on its request.
    pub is_answered: Cell<bool>,
}

impl PendingSockets {
    pub fn new(limit: usize) -> Arc<Self> {
        Self::with_grace(limit, LEAST_GRACE)
    }

    /// No socket is evicted before it has been silent for `least_grace`.
    pub fn with_grace(limit: usize, least_grace: Duration) -> Arc<Self> {
        let limit = limit.min(Semaphore::MAX_PERMITS);
        Arc::new(Self {
            limit,
            least_grace,
            places: Arc::new(Semaphore::new(limit)),
            table: Mutex::default(),
        })
    }

    /// Waits until a place is free, or someone has had theirs for long enough.
    pub(super) async fn admit(self: &Arc<Self>, from: SocketAddr) -> Rc<PendingPlace> {
        let place = Rc::new(PendingPlace {
            sockets: self.clone(),
            from,
            evicted: Arc::default(),
            is_answered: Cell::new(false),
        });
        while !place.take() {
            self.table.lock().evict_from_largest_party(self.least_grace);
            let _ = timeout(RECHECK, self.places.acquire()).await;
        }
        place
    }

    /// The socket from this address has shown a token of `user`.
    pub(super) fn identify(&self, from: SocketAddr, user: &UserId) {
        if let Some(occupant) = self.table.lock().occupants.get_mut(&from) {
            (occupant.party, occupant.since) = (Party::User(user.clone()), Some(Instant::now()));
        }
    }
}

impl Table {
    fn evict_from_largest_party(&mut self, least_grace: Duration) {
        let mut parties: HashMap<&Party, Vec<(Instant, SocketAddr)>> = HashMap::new();
        for (from, occupant) in &self.occupants {
            let sockets = parties.entry(&occupant.party).or_default();
            sockets.extend(occupant.since.map(|since| (since, *from)));
        }
        let mut sockets = parties
            .into_values()
            .max_by_key(Vec::len)
            .unwrap_or_default();
        sockets.sort_unstable();
        let grace = least_grace.max(SHARED_GRACE / sockets.len().max(1) as u32);
        sockets.truncate(sockets.len().div_ceil(EVICTED_PART));
        for (_, from) in sockets.iter().filter(|(since, _)| since.elapsed() >= grace) {
            self.evict(*from);
        }
    }

    fn evict(&mut self, from: SocketAddr) {
        if let Some(occupant) = self.remove(from) {
            occupant.evicted.notify_one();
        }
    }

    fn remove(&mut self, from: SocketAddr) -> Option<Occupant> {
        let occupant = self.occupants.remove(&from)?;
        if occupant.is_large {
            self.large.retain(|large| *large != from);
        }
        Some(occupant)
    }
}

impl PendingPlace {
    pub(super) fn of(request: &HttpRequest) -> Option<&Rc<Self>> {
        request.conn_data()
    }

    /// Takes a place if one is free. A socket that gave up its own must close otherwise.
    pub(super) fn take(&self) -> bool {
        let Ok(permit) = self.sockets.places.clone().try_acquire_owned() else {
            return false;
        };
        let address = match self.from.ip().to_canonical() {
            // One machine is commonly given a whole /64.
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            ip => ip,
        };
        let occupant = Occupant {
            party: Party::Address(address),
            since: Some(Instant::now()),
            is_large: false,
            evicted: self.evicted.clone(),
            _permit: permit,
        };
        let mut table = self.sockets.table.lock();
        table.remove(self.from);
        table.occupants.insert(self.from, occupant);
        true
    }

    pub(super) fn give_up(&self) {
        self.sockets.table.lock().remove(self.from);
    }

    pub(super) async fn evicted(&self) {
        self.evicted.notified().await;
    }

    /// The socket is sending a large request. The one that did so longest ago may have to go.
    pub(super) fn note_large_request(&self) {
        let table = &mut *self.sockets.table.lock();
        if let Some(occupant) = table.occupants.get_mut(&self.from) {
            occupant.is_large = true;
            table.large.retain(|large| *large != self.from);
            table.large.push_back(self.from);
        }
        if table.large.len() > MAX_LARGE {
            table.evict(table.large[0]);
        }
    }

    fn set_since(&self, since: Option<Instant>) {
        if let Some(occupant) = self.sockets.table.lock().occupants.get_mut(&self.from) {
            occupant.since = since;
        }
    }
}

impl Drop for PendingPlace {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// Keeps no socket alive once three quarters of the places are taken. That frees them with no
/// eviction, which could meet the client's next request on its way.
pub(crate) async fn close_when_crowded(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let mut response = next.call(request).await?;
    let sockets = PendingPlace::of(response.request()).map(|place| &place.sockets);
    if sockets.is_some_and(|it| it.places.available_permits() <= it.limit / 4) {
        let head = response.response_mut().head_mut();
        head.set_connection_type(ConnectionType::Close);
    }
    Ok(response)
}

/// Evicts no socket while its request is served. It suits routes where only the trusted can be slow.
pub(crate) async fn spare_while_served(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let place = PendingPlace::of(request.request()).cloned();
    place.iter().for_each(|place| place.set_since(None));
    let response = next.call(request).await;
    place.inspect(|place| place.set_since(Some(Instant::now())));
    response
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn from(machine: u8, port: u16) -> SocketAddr {
        ([10, 0, 0, machine], port).into()
    }

    fn evicted(places: &[Rc<PendingPlace>]) -> Vec<SocketAddr> {
        let is_evicted = |place: &&Rc<PendingPlace>| place.evicted().now_or_never().is_some();
        places.iter().filter(is_evicted).map(|it| it.from).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn whoever_has_the_most_sockets_loses_the_oldest() {
        let (sockets, mut places) = (PendingSockets::new(12), Vec::new());
        // The oldest are a slow client's and, behind the hoarder's proxy, a user's.
        for from in [from(1, 0)]
            .into_iter()
            .chain((0..11).map(|it| from(2, it)))
        {
            places.push(sockets.admit(from).await);
        }
        sockets.identify(from(2, 0), &"13".into());
        let began = Instant::now();

        let _newcomer = sockets.admit(from(2, 99)).await;

        assert_eq!(began.elapsed(), LEAST_GRACE);
        assert_eq!(evicted(&places), [from(2, 1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_so_many_sockets_keep_a_large_buffer() {
        let (sockets, mut places) = (PendingSockets::new(1000), Vec::new());
        for port in 0..MAX_LARGE + 2 {
            let place = sockets.admit(from(1, port as u16)).await;
            place.note_large_request();
            places.push(place);
        }
        assert_eq!(evicted(&places), [from(1, 0), from(1, 1)]);

        drop(places);
        let table = sockets.table.lock();
        assert!(table.occupants.is_empty() && table.large.is_empty());
    }
}
