//! The methods of `/multiplayer`. Each asks the backend for what it needs, and then the room.

use std::sync::Arc;

use futures_util::future::{try_join_all, try_join3};

use super::{
    command::{Command, Proposal, Reply, Style},
    creation::{Kind, create},
    entity::RoomEntity,
    is_servers_fault, limits,
    matchmaking::{self, Matchmaking},
    pacing::ask_room,
    refusal::Refusal,
    store::RoomStore,
    types::{Availability, Event, Item, MatchRequest, Password, Settings, Snapshot, UserState},
    user_id,
};
use crate::{
    Call, CloseReason, Completion, Connection, EntityId, Hub, HubError, LoginError, LoginRequest,
    Methods,
    encoding::Layout,
    osu::{
        ModTable, Services,
        access::{self, Accounts},
        backend::Lookup,
        pacing::Limiter,
        user_number,
        wire::{ApiMod, OrNil},
    },
};

pub(super) type Caller = Connection<MultiplayerHub>;
pub(super) type Outcome<T = ()> = Result<T, HubError>;

pub(crate) struct Shared {
    pub(super) backend: Lookup,
    pub(super) accounts: Option<Arc<dyn Accounts>>,
    pub(super) rooms: Option<Arc<dyn RoomStore>>,
    pub(super) mods: Arc<ModTable>,
    pub(super) matchmaking: Option<Matchmaking>,
    pub(super) invites: Limiter,
    announcements: Limiter,
}

impl Shared {
    pub(crate) fn new(services: &Services) -> Self {
        Self {
            backend: services.backend.clone(),
            accounts: services.accounts.clone(),
            rooms: services.rooms.clone(),
            mods: services.mods.clone(),
            matchmaking: services.matchmaking.clone(),
            invites: Limiter::new(limits::INVITES),
            announcements: Limiter::new(limits::ANNOUNCEMENTS),
        }
    }

    pub(super) async fn is_restricted(&self, user: i32) -> Outcome<bool> {
        let account = self.backend.user(user).await?;
        Ok(account.is_some_and(|account| account.restricted))
    }

    /// Runs a room's name through the word filters. False if they forbid it.
    pub(super) async fn filter_name(&self, name: &mut String) -> Outcome<bool> {
        let Some(store) = &self.rooms else {
            return Ok(true);
        };
        let filtered = store.filter_name(name).await.map_err(HubError::internal)?;
        Ok(filtered.map(|filtered| *name = filtered).is_some())
    }
}

/// One connection's state. It does not hold the user's room, because a kick changes that from
/// outside: `room_of` asks the server.
pub(crate) struct MultiplayerHub {
    pub(super) user: i32,
    /// The pool whose lobby this connection has joined.
    pub(super) lobby: Option<i32>,
}

impl Hub for MultiplayerHub {
    const NAME: &'static str = "MultiplayerHub";
    const PATH: &'static str = "/multiplayer";
    const LAYOUT: Layout = Layout::Positional;
    const SHUTDOWN_REFUSAL_DELAY: std::time::Duration = crate::osu::pacing::REFUSAL_DELAY;

    type Shared = Shared;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("CreateRoom", Self::create_room)
            .add("JoinRoom", Self::join_room)
            .add("JoinRoomWithPassword", Self::join_room_with_password)
            .add("LeaveRoom", Self::leave_room)
            .add("KickUser", Self::kick_user)
            .add("TransferHost", Self::transfer_host)
            .add("InvitePlayer", Self::invite_player)
            .add("ChangeSettings", Self::change_settings)
            .add("ChangeState", Self::change_state)
            .add("ChangeBeatmapAvailability", Self::change_availability)
            .add("StartMatch", Self::start_match)
            .add("AbortGameplay", Self::abort_gameplay)
            .add("AbortMatch", Self::abort_match)
            .add("VoteToSkipIntro", Self::vote_to_skip_intro)
            .add("SendMatchRequest", Self::send_match_request)
            .add("AddPlaylistItem", Self::add_item)
            .add("EditPlaylistItem", Self::edit_item)
            .add("RemovePlaylistItem", Self::remove_item)
            .add("ChangeUserStyle", Self::change_style)
            .add("ChangeUserMods", Self::change_mods);
        matchmaking::add_methods(methods);
    }

    async fn authorize(request: &mut LoginRequest<'_, Self>) -> Result<(), LoginError> {
        access::authorize(request.shared().accounts.clone(), request).await
    }

    async fn filter(&mut self, caller: &Caller, call: Call<'_, Self>) -> Outcome<Completion> {
        access::check_build(caller, call.method()).await?;
        call.run(self).await
    }

    async fn connected(caller: &Caller) -> Outcome<Self> {
        Ok(Self {
            user: user_number(caller.user())?,
            lobby: None,
        })
    }

    async fn disconnected(self, caller: &Caller, reason: CloseReason) {
        if !is_servers_fault(reason) {
            matchmaking::excuse_in_drain(caller, self.user).await;
        }
    }
}

impl MultiplayerHub {
    async fn create_room(&mut self, caller: &Caller, room: Option<Snapshot>) -> Outcome<Snapshot> {
        let Snapshot {
            settings, playlist, ..
        } = present(room)?;
        self.require_free_to_join(caller).await?;
        Refusal::TooManyItems(limits::HOST_ITEMS).when(playlist.len() > limits::HOST_ITEMS)?;
        let playlist = try_join_all(playlist.into_iter().map(|item| propose(caller, item))).await?;
        let created = create(caller, self.user, settings, playlist, Kind::Standard);
        snapshot(Box::pin(created).await?)
    }

    async fn join_room(&mut self, caller: &Caller, id: i64) -> Outcome<Snapshot> {
        self.join_room_with_password(caller, id, None).await
    }

    async fn join_room_with_password(
        &mut self,
        caller: &Caller,
        id: i64,
        password: Option<Password>,
    ) -> Outcome<Snapshot> {
        self.require_free_to_join(caller).await?;
        let announcements = &caller.shared().announcements;
        announcements.pace(caller.user(), limits::JOIN_BYTES).await;
        let join = Command::Join(password.unwrap_or_default());
        let reply = ask_room(caller, EntityId(id.cast_unsigned()), join).await?;
        snapshot(reply.ok_or(Refusal::NoSuchRoom)?)
    }

    async fn leave_room(&mut self, caller: &Caller) -> Outcome {
        if let Ok(room) = room_of(caller) {
            caller.ask::<RoomEntity>(room, Command::Leave).await?;
        }
        Ok(())
    }

    async fn kick_user(&mut self, caller: &Caller, user: i32) -> Outcome {
        tell_room(caller, Command::Kick(user)).await
    }

    async fn transfer_host(&mut self, caller: &Caller, user: i32) -> Outcome {
        tell_room(caller, Command::TransferHost(user)).await
    }

    async fn invite_player(&mut self, caller: &Caller, invitee: i32) -> Outcome {
        let shared = caller.shared();
        Refusal::TooManyInvites.when(shared.invites.is_exhausted(caller.user()))?;
        self.require_invitable(caller, invitee).await?;
        let room = room_of(caller)?;
        let password = match caller.ask::<RoomEntity>(room, Command::Invite).await? {
            Some(Reply::Invitation(password)) => password,
            Some(Reply::InvitationExcept(password, banned)) => {
                Refusal::NoRoomForInvitee.when(banned.contains(&invitee))?;
                password
            }
            _ => return Err(Refusal::NotInRoom.into()),
        };
        shared.invites.spend(caller.user(), 1);
        let invited = Event::Invited {
            inviter: self.user,
            room_id: room.0.cast_signed(),
            password,
        };
        caller.clients().to_user(&user_id(invitee), invited);
        Ok(())
    }

    async fn change_settings(&mut self, caller: &Caller, new: Option<Settings>) -> Outcome {
        let mut new = present(new)?;
        let room = room_of(caller)?;
        if !caller.shared().filter_name(&mut new.name).await? {
            // Anyone but the host is refused for not being the host.
            let room = ask_room(caller, room, Command::Describe).await?;
            let host = snapshot(room.ok_or(Refusal::NotInRoom)?)?.host;
            Refusal::NotHost.when(host.is_none_or(|host| host.user_id != self.user))?;
            return Err(Refusal::ForbiddenWord.into());
        }
        tell_room(caller, Command::ChangeSettings(new)).await
    }

    async fn change_state(&mut self, caller: &Caller, new: UserState) -> Outcome {
        tell_room(caller, Command::ChangeState(new)).await
    }

    async fn change_availability(&mut self, caller: &Caller, new: Option<Availability>) -> Outcome {
        tell_room(caller, Command::ChangeAvailability(present(new)?)).await
    }

    async fn start_match(&mut self, caller: &Caller) -> Outcome {
        tell_room(caller, Command::StartMatch).await
    }

    async fn abort_gameplay(&mut self, caller: &Caller) -> Outcome {
        tell_room(caller, Command::AbortGameplay).await
    }

    async fn abort_match(&mut self, caller: &Caller) -> Outcome {
        tell_room(caller, Command::AbortMatch).await
    }

    async fn vote_to_skip_intro(&mut self, caller: &Caller) -> Outcome {
        tell_room(caller, Command::VoteToSkipIntro).await
    }

    async fn send_match_request(
        &mut self,
        caller: &Caller,
        request: OrNil<MatchRequest>,
    ) -> Outcome {
        tell_room(caller, Command::Request(present(request.0)?)).await
    }

    async fn add_item(&mut self, caller: &Caller, item: Option<Item>) -> Outcome {
        let item = present(item)?;
        room_of(caller)?;
        tell_room(caller, Command::AddItem(propose(caller, item).await?)).await
    }

    async fn edit_item(&mut self, caller: &Caller, item: Option<Item>) -> Outcome {
        let item = present(item)?;
        room_of(caller)?;
        tell_room(caller, Command::EditItem(propose(caller, item).await?)).await
    }

    async fn remove_item(&mut self, caller: &Caller, id: i64) -> Outcome {
        tell_room(caller, Command::RemoveItem(id)).await
    }

    async fn change_style(
        &mut self,
        caller: &Caller,
        beatmap_id: Option<i32>,
        ruleset_id: Option<i32>,
    ) -> Outcome {
        room_of(caller)?;
        let beatmap = match beatmap_id {
            Some(id) => caller.shared().backend.beatmap(id).await?,
            None => None,
        };
        let style = Style {
            beatmap_id,
            ruleset_id,
            beatmap,
        };
        tell_room(caller, Command::ChangeStyle(style)).await
    }

    async fn change_mods(&mut self, caller: &Caller, mods: Option<Vec<ApiMod>>) -> Outcome {
        tell_room(caller, Command::ChangeMods(present(mods)?)).await
    }

    async fn require_free_to_join(&self, caller: &Caller) -> Outcome {
        Refusal::Restricted.when(caller.shared().is_restricted(self.user).await?)?;
        if room_of(caller).is_ok() {
            // A client can hear of its kick a moment before the membership ends. Whatever the room
            // answers, it has by then finished with the kick.
            let _ = tell_room(caller, Command::Nothing).await;
        }
        Refusal::AlreadyInRoom.when(room_of(caller).is_ok())?;
        matchmaking::leave_queue(caller).await
    }

    pub(super) async fn require_invitable(&self, caller: &Caller, invitee: i32) -> Outcome {
        let backend = &caller.shared().backend;
        let (account, theirs, ours) = try_join3(
            backend.user(invitee),
            backend.relations(invitee),
            backend.relations(self.user),
        )
        .await?;
        Refusal::InviteeRestricted.when(account.as_ref().is_some_and(|it| it.restricted))?;
        Refusal::Blocked
            .when(theirs.blocks.contains(&self.user) || ours.blocks.contains(&invitee))?;
        let takes_strangers = account.is_some_and(|it| it.takes_messages_from_strangers);
        Ok(Refusal::FriendsOnly.when(!takes_strangers && !theirs.friends.contains(&self.user))?)
    }
}

pub(super) fn present<T>(argument: Option<T>) -> Result<T, Refusal> {
    argument.ok_or(Refusal::Unexpected("the argument is nil"))
}

pub(super) fn room_of(caller: &Caller) -> Result<EntityId, Refusal> {
    caller.member_of::<RoomEntity>().ok_or(Refusal::NotInRoom)
}

/// Sends a command to the caller's room. Its cost in bytes is known only afterwards, so the rate
/// limit delays the caller's next command.
pub(super) async fn tell_room(caller: &Caller, command: Command) -> Outcome {
    let announcements = &caller.shared().announcements;
    announcements.pace(caller.user(), 0).await;
    let reply = ask_room(caller, room_of(caller)?, command).await?;
    if let Some(Reply::Announced(bytes)) = reply {
        announcements.spend(caller.user(), bytes);
    }
    Ok(Refusal::NotInRoom.when(reply.is_none())?)
}

async fn propose(caller: &Caller, item: Item) -> Outcome<Proposal> {
    let beatmap = caller.shared().backend.beatmap(item.beatmap_id).await?;
    Ok(Proposal { item, beatmap })
}

pub(super) fn snapshot(reply: Reply) -> Outcome<Snapshot> {
    match reply {
        Reply::Room(room) => Ok(*room),
        _ => Err(HubError::internal("the room did not describe itself")),
    }
}
