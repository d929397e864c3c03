//! The methods of `/referee`, with which tournament tools run rooms.
//!
//! The hub stands outside the one-instance rule. A referee's rights are kept by the room, so they
//! hold on every node. `room::tournament` has the rules.

pub(super) mod command;
mod items;
pub(crate) mod types;

use std::time::Duration;

use self::command::{RefereeCommand, RefereeError};
use self::types::{Joined, Move, NewRoom, RefereeEvent, RoomList, SettingsEdit, Start};
use super::{
    MultiplayerHub, Shared,
    command::{Command, Proposal, Reply},
    creation::{Kind, create},
    entity::RoomEntity,
    hub::{Outcome, present, snapshot},
    pacing::ask_room,
    refusal::Refusal,
    types::{Event, Item, LockState, MatchType, Password, RollRequest, Settings},
    user_id,
};
use crate::osu::{access, user_number, wire::ranked::Guid};
use crate::{
    Connection, EntityId, Hub, HubError, LoginError, LoginRequest, Methods, TokenBucket, TokenRules,
};

type Caller = Connection<RefereeHub>;

/// `ListRooms` asks every room of the cluster, so it waits when it is called more often than this.
const LISTINGS: TokenBucket = TokenBucket::new(5, Duration::from_secs(1));
const LISTING_PAGE: usize = 1000;

pub(crate) struct RefereeHub {
    user: i32,
    listings: TokenBucket,
}

impl Hub for RefereeHub {
    const NAME: &'static str = "RefereeHub";
    const PATH: &'static str = "/referee";
    const EXEMPT: bool = true;
    const TOKENS: TokenRules = TokenRules::new()
        .scope("multiplayer.write_manage")
        .audience(&[])
        .optional_subject();

    type Shared = Shared;
    type Event = RefereeEvent;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("MakeRoom", Self::make_room)
            .add("JoinRoom", Self::join_room)
            .add("ListRooms", Self::list_rooms)
            .add("CloseRoom", Self::close_room)
            .add("InvitePlayer", Self::invite_player)
            .add("KickPlayer", Self::kick_player)
            .add("BanUser", Self::ban_user)
            .add("AddReferee", Self::add_referee)
            .add("RemoveReferee", Self::remove_referee)
            .add("ChangeRoomSettings", Self::change_settings)
            .add("AddPlaylistItem", Self::add_item)
            .add("EditCurrentPlaylistItem", Self::edit_current_item)
            .add("EditPlaylistItem", Self::edit_item)
            .add("RemovePlaylistItem", Self::remove_item)
            .add("Roll", Self::roll)
            .add("MoveUser", Self::move_user)
            .add("SetLockState", Self::set_lock)
            .add("StartMatch", Self::start_match)
            .add("StopMatchCountdown", Self::stop_countdown)
            .add("AbortMatch", Self::abort_match)
            .add("Ping", Self::ping);
    }

    async fn authorize(request: &mut LoginRequest<'_, Self>) -> Result<(), LoginError> {
        access::authorize_referee(request.shared().accounts.clone(), request).await
    }

    async fn connected(caller: &Caller) -> Outcome<Self> {
        Ok(Self {
            user: user_number(caller.user())?,
            listings: LISTINGS,
        })
    }
}

impl RefereeHub {
    async fn make_room(&mut self, caller: &Caller, room: Option<NewRoom>) -> Outcome<Joined> {
        let (room, shared) = (present(room)?, caller.shared());
        RefereeError::Restricted.when(shared.is_restricted(self.user).await?)?;
        let settings = Settings {
            name: room.name,
            password: Password(Guid(rand::random()).into()),
            match_type: MatchType::HeadToHead,
            auto_skip: true,
            max_participants: Some(room.max_participants).filter(|limit| *limit != 0),
            ..Settings::default()
        };
        let beatmap = shared.backend.beatmap(room.beatmap_id).await?;
        let item = Item {
            ruleset_id: room.ruleset_id,
            beatmap_id: room.beatmap_id,
            ..Item::default()
        };
        let mut proposal = Proposal { item, beatmap };
        proposal.update_checksum();
        let playlist = vec![proposal];
        let created = create(caller, self.user, settings, playlist, Kind::Tournament);
        Ok(snapshot(created.await?)?.into())
    }

    async fn join_room(&mut self, caller: &Caller, room: i64) -> Outcome<Joined> {
        RefereeError::Restricted.when(caller.shared().is_restricted(self.user).await?)?;
        Ok(snapshot(ask(caller, room, RefereeCommand::Join).await?)?.into())
    }

    async fn list_rooms(&mut self, caller: &Caller) -> Outcome<RoomList> {
        tokio::time::sleep(self.listings.take(1, tokio::time::Instant::now())).await;
        let (mut room_ids, mut after) = (Vec::new(), None);
        loop {
            let page = caller
                .server()
                .list::<RoomEntity>(after, LISTING_PAGE)
                .await;
            if page.partial {
                return Err(HubError::new(
                    "A server did not answer, so the list would be incomplete. Try again.",
                ));
            }
            let has_rights =
                |referees: &Vec<serde_json::Value>| referees.iter().any(|it| *it == self.user);
            let rooms = page
                .entities
                .iter()
                .filter(|it| it.summary["referees"].as_array().is_some_and(has_rights));
            room_ids.extend(rooms.map(|room| room.id.0));
            after = page.next;
            if after.is_none() {
                return Ok(RoomList { room_ids });
            }
        }
    }

    async fn close_room(&mut self, caller: &Caller, room: i64) -> Outcome {
        tell(caller, room, RefereeCommand::Close).await
    }

    async fn invite_player(&mut self, caller: &Caller, room_id: i64, user: i32) -> Outcome {
        let (games, invitee) = (caller.server().clients::<MultiplayerHub>(), user_id(user));
        // An invitation reaches another user, so it has the same rate as a player's.
        caller.shared().invites.pace(caller.user(), 0).await;
        let is_connected = games.is_connected(&invitee).await?;
        let invite = RefereeCommand::Invite { user, is_connected };
        if let Reply::Invitation(password) = ask(caller, room_id, invite).await? {
            caller.shared().invites.spend(caller.user(), 1);
            let invited = Event::Invited {
                inviter: self.user,
                room_id,
                password,
            };
            games.to_user(&invitee, invited);
        }
        Ok(())
    }

    async fn kick_player(&mut self, caller: &Caller, room: i64, user: i32) -> Outcome {
        tell(caller, room, RefereeCommand::Kick(user)).await
    }

    async fn ban_user(&mut self, caller: &Caller, room: i64, user: i32) -> Outcome {
        tell(caller, room, RefereeCommand::Ban(user)).await
    }

    async fn add_referee(&mut self, caller: &Caller, room: i64, user: i32) -> Outcome {
        RefereeError::OnSelf.when(user == self.user)?;
        let is_restricted = caller.shared().is_restricted(user).await?;
        let command = RefereeCommand::AddReferee {
            user,
            is_restricted,
        };
        tell(caller, room, command).await?;
        let invited = types::Report::RefereeInvited {}.in_room(room);
        caller.clients().to_user(&user_id(user), invited);
        Ok(())
    }

    async fn remove_referee(&mut self, caller: &Caller, room: i64, user: i32) -> Outcome {
        tell(caller, room, RefereeCommand::RemoveReferee(user)).await
    }

    async fn change_settings(
        &mut self,
        caller: &Caller,
        room: i64,
        edit: Option<SettingsEdit>,
    ) -> Outcome {
        let mut edit = present(edit)?;
        if let Some(name) = &mut edit.name {
            ask(caller, room, RefereeCommand::Describe).await?;
            Refusal::ForbiddenWord.when(!caller.shared().filter_name(name).await?)?;
        }
        tell(caller, room, RefereeCommand::ChangeSettings(edit)).await
    }

    async fn roll(&mut self, caller: &Caller, room: i64, request: Option<RollRequest>) -> Outcome {
        let command = RefereeCommand::Roll(request.unwrap_or_default());
        tell(caller, room, command).await
    }

    async fn move_user(&mut self, caller: &Caller, room: i64, request: Option<Move>) -> Outcome {
        tell(caller, room, RefereeCommand::Move(present(request)?)).await
    }

    async fn set_lock(
        &mut self,
        caller: &Caller,
        room: i64,
        request: Option<LockState>,
    ) -> Outcome {
        let command = RefereeCommand::SetLock(present(request)?.locked);
        tell(caller, room, command).await
    }

    async fn start_match(&mut self, caller: &Caller, room: i64, request: Option<Start>) -> Outcome {
        let command = RefereeCommand::Start(request.unwrap_or_default().countdown);
        tell(caller, room, command).await
    }

    async fn stop_countdown(&mut self, caller: &Caller, room: i64) -> Outcome {
        tell(caller, room, RefereeCommand::StopCountdown).await
    }

    async fn abort_match(&mut self, caller: &Caller, room: i64) -> Outcome {
        tell(caller, room, RefereeCommand::Abort).await
    }

    async fn ping(&mut self, caller: &Caller, text: String) -> Outcome {
        let account = caller.shared().backend.user(self.user).await?;
        let name = account.map(|it| it.name).unwrap_or_default();
        let greeting = format!("Hi {name}! Here's your message back: {text}");
        caller.send(RefereeEvent::Pong(greeting));
        Ok(())
    }
}

/// A room that does not exist gives `NotReferee`, except to the two methods that are for its host.
async fn ask(caller: &Caller, room: i64, command: RefereeCommand) -> Outcome<Reply> {
    let if_missing = match command.is_for_host() {
        true => RefereeError::NoSuchRoom,
        false => RefereeError::NotReferee,
    };
    let room = EntityId(room.cast_unsigned());
    let reply = ask_room(caller, room, Command::Referee(command)).await?;
    Ok(reply.ok_or(if_missing)?)
}

async fn tell(caller: &Caller, room: i64, command: RefereeCommand) -> Outcome {
    ask(caller, room, command).await.map(drop)
}
