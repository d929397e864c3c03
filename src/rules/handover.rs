//! One user's sockets on one node: who waits for whose cleanup, and when none is left.
//!
//! The [`Ownership`](super::ownership::Ownership) decides who owns the user; this carries the decision out.
//! Each socket enters by `handle_verdict`, and leaves by `handle_cleaned`, then `handle_closed`.

use super::drain;
use super::ids::ConnectionId;
use super::ownership::{Denial, Retirement, Retiring};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handover {
    /// Oldest first.
    sockets: Vec<Socket>,
    /// How many things other than sockets keep the user on this node, such as seats.
    holds: u32,
    /// Registrations and holds handled so far, which the supervisor compares with those it sent.
    seen: u64,
    max_retired: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Socket {
    id: ConnectionId,
    /// The handshake is answered when this becomes empty.
    awaits: Vec<ConnectionId>,
    retired: bool,
    cleaned: bool,
    cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Effect {
    /// Pass this to `handle_replace` on the node that holds the connection.
    Replace(Retiring),
    /// Stop the connection speaking for the user, and have it clean up.
    Retire(ConnectionId, Retirement),
    /// Answer the handshake.
    Answer(ConnectionId),
    /// End a retired socket without waiting for it to leave.
    Cut(ConnectionId),
    /// Tell the supervisor that no socket or hold is left after `seen` registrations.
    Idle { seen: u64 },
}

impl Handover {
    pub fn new(max_retired: usize) -> Self {
        Self {
            sockets: Vec::new(),
            holds: 0,
            seen: 0,
            max_retired,
        }
    }

    /// Whether the user has state on this node: a hold, or a connection that speaks for them.
    pub fn is_present(&self) -> bool {
        let speaks = |socket: &Socket| !socket.retired && !socket.cleaned;
        self.holds > 0 || self.sockets.iter().any(speaks)
    }

    pub fn admits(&self, draining: bool) -> Result<(), Denial> {
        drain::admit(draining, self.is_present())
    }

    /// Whether a connection of this node may still hold hub state.
    pub fn is_unclean(&self, id: ConnectionId) -> bool {
        let unclean = |socket: &Socket| socket.id == id && !socket.cleaned;
        self.sockets.iter().any(unclean)
    }

    /// Whether a connection's handshake has been answered.
    pub fn is_served(&self, id: ConnectionId) -> bool {
        let served = |socket: &Socket| socket.id == id && socket.awaits.is_empty();
        self.sockets.iter().any(served)
    }

    /// The supervisor has sent something that keeps the user here until `handle_release`.
    pub fn handle_hold(&mut self) {
        self.seen += 1;
        self.holds += 1;
    }

    pub fn handle_release(&mut self) -> Vec<Effect> {
        self.holds -= 1;
        self.idle()
    }

    /// A registration was turned away.
    pub fn handle_denial(&mut self) -> Vec<Effect> {
        self.seen += 1;
        self.idle()
    }

    /// A registration was decided, and its answer must wait for `retire`.
    pub fn handle_verdict(&mut self, id: ConnectionId, retire: &[Retiring]) -> Vec<Effect> {
        self.seen += 1;
        let predecessors = retire.iter().map(|old| old.connection);
        let awaits: Vec<ConnectionId> = predecessors.filter(|old| *old != id).collect();
        let mut effects: Vec<Effect> = retire.iter().copied().map(Effect::Replace).collect();
        if awaits.is_empty() {
            effects.push(Effect::Answer(id));
        }
        self.sockets.reserve_exact(1);
        self.sockets.push(Socket {
            id,
            awaits,
            retired: false,
            cleaned: false,
            cut: false,
        });
        effects
    }

    /// A connection of this node lost its place. Hearing so again changes nothing.
    pub fn handle_replace(&mut self, old: Retiring) -> Vec<Effect> {
        if !self.is_unclean(old.connection) {
            return self.handle_cleaned(old.connection);
        }
        let mut effects = Vec::new();
        if let Some(socket) = self.socket(old.connection).filter(|socket| !socket.retired) {
            socket.retired = true;
            effects.push(Effect::Retire(old.connection, old.why));
        }
        effects
    }

    /// A connection, of any node, holds no hub state any more.
    pub fn handle_cleaned(&mut self, id: ConnectionId) -> Vec<Effect> {
        let mut effects = Vec::new();
        for socket in &mut self.sockets {
            socket.cleaned |= socket.id == id;
            if socket.awaits == [id] {
                effects.push(Effect::Answer(socket.id));
            }
            socket.awaits.retain(|awaited| *awaited != id);
        }
        let lingers = |socket: &&mut Socket| socket.cleaned && !socket.cut;
        let newest_first = self.sockets.iter_mut().rev().filter(lingers);
        for socket in newest_first.skip(self.max_retired) {
            socket.cut = true;
            effects.push(Effect::Cut(socket.id));
        }
        effects
    }

    /// The sockets whose answer waits for a connection.
    pub fn waiting_for(&self, old: ConnectionId) -> Vec<ConnectionId> {
        let waiting = self
            .sockets
            .iter()
            .filter(|socket| socket.awaits.contains(&old));
        waiting.map(|socket| socket.id).collect()
    }

    /// A socket has waited too long for another node. It is answered, only so that it can end.
    pub fn handle_giving_up(&mut self, id: ConnectionId) -> Vec<Effect> {
        let Some(socket) = self.socket(id).filter(|socket| !socket.awaits.is_empty()) else {
            return Vec::new();
        };
        socket.awaits.clear();
        socket.retired = true;
        vec![Effect::Answer(id)]
    }

    pub fn handle_closed(&mut self, id: ConnectionId) -> Vec<Effect> {
        self.sockets.retain(|socket| socket.id != id);
        self.idle()
    }

    fn idle(&self) -> Vec<Effect> {
        let idle = Effect::Idle { seen: self.seen };
        Vec::from_iter((self.sockets.is_empty() && self.holds == 0).then_some(idle))
    }

    fn socket(&mut self, id: ConnectionId) -> Option<&mut Socket> {
        self.sockets.iter_mut().find(|socket| socket.id == id)
    }
}
