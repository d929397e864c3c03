//! A connection's side of being a member of an entity.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio_util::sync::CancellationToken;

use super::peer::Peer;
use super::push::Push;
use super::work::Work;
use crate::rules::ids::EntityId;
use crate::signalr::{Layout, RawValue};

/// A connection's own record of being a member.
pub(crate) struct Membership {
    pub entity: EntityId,
    pub kind: String,
    pub if_lost: Push,
    /// The inputs that wait for the batch before them.
    pub inputs: Vec<ByteBuf>,
    /// Present while inputs are being sent, and cancelled after that.
    pub sending: Option<CancellationToken>,
    /// Whether the client has a view, and whether it has been sent every change since.
    pub view: Option<bool>,
    _work: Work,
}

/// What an entity tells a member's connection.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum MemberUpdate {
    Admitted {
        kind: String,
        if_lost: Push,
    },
    Event(Push),
    /// A whole view, and a change of the one before. A client that is slow to read skips them.
    View(Push),
    Patch(Push),
    /// The membership has ended, and the entity has told the client whatever it should know.
    Removed,
    /// The membership has ended, and the client gets `if_lost`.
    Lost,
}

/// The events that carry an entity's view. A `View` of null ends it.
#[derive(Serialize)]
pub(crate) enum ViewEvent {
    View(EntityId, String, Option<RawValue>),
    Patch(EntityId, RawValue),
}

impl From<ViewEvent> for MemberUpdate {
    fn from(event: ViewEvent) -> Self {
        match event {
            ViewEvent::View(..) => Self::View(Push::new(event, Layout::Named)),
            ViewEvent::Patch(..) => Self::Patch(Push::new(event, Layout::Named)),
        }
    }
}

impl MemberUpdate {
    /// Gives true if the client has just fallen behind, and will need its view afresh.
    #[must_use]
    pub fn apply(self, entity: EntityId, peer: &Peer) -> bool {
        match self {
            Self::Admitted { kind, if_lost } => {
                if peer
                    .with_membership(entity, |it| it.if_lost = if_lost.clone())
                    .is_none()
                {
                    peer.add_membership(Membership {
                        entity,
                        kind,
                        if_lost,
                        inputs: Vec::new(),
                        sending: None,
                        view: None,
                        _work: peer.workload.begin(peer.id()),
                    });
                }
            }
            Self::Event(event) => peer.send(&event),
            Self::View(view) => return show(&view, true, entity, peer),
            Self::Patch(patch) => return show(&patch, false, entity, peer),
            Self::Removed => drop(peer.remove_membership(entity)),
            Self::Lost => peer.lose_membership(entity),
        }
        false
    }

    /// The event that it has for the client, if any.
    pub fn event(&self) -> Option<&Push> {
        match self {
            Self::Event(event) | Self::View(event) | Self::Patch(event) => Some(event),
            _ => None,
        }
    }
}

fn show(event: &Push, is_whole: bool, entity: EntityId, peer: &Peer) -> bool {
    let has_room = peer.has_room_for_items();
    let fits = peer.with_membership(entity, |membership| {
        let fits = is_whole || membership.view == Some(true);
        membership.view = Some(fits && has_room);
        fits
    });
    if fits == Some(true) && has_room {
        peer.send(event);
    }
    fits == Some(true) && !has_room
}

impl Membership {
    /// What tells the client that its view has ended, if it has one.
    pub fn end_of_view(&self) -> Option<Push> {
        let end = |_| ViewEvent::View(self.entity, self.kind.clone(), None);
        self.view.map(|it| Push::new(end(it), Layout::Named))
    }
}
