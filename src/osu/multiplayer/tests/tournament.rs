//! The rules of a tournament room, as tools and games see them.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::fixtures::{DOWNLOADED, item, propose, with};
use crate::osu::multiplayer::{
    command::{Command, Reply},
    referee::command::{RefereeCommand as Tool, RefereeError},
    referee::types::{Move, Team},
    refusal::Refusal,
    room::{Effect, Now, Room},
    types::*,
};

const HOST: i32 = 1;
const OTHER: i32 = 2;
const PLAYER: i32 = 3;

/// A tournament room, with the effects that no test has read yet.
struct Table {
    room: Room,
    now: Now,
    effects: Vec<Effect>,
}

impl Table {
    /// The host, who has joined, a second referee, who has not, and one player.
    fn new() -> Self {
        let now = Now {
            instant: Instant::now(),
            date: SystemTime::now(),
        };
        let settings = Settings {
            name: "Final".into(),
            match_type: MatchType::HeadToHead,
            max_participants: Some(4),
            ..Settings::default()
        };
        let mut room = Room::open(
            HOST,
            settings,
            vec![propose(item(10))],
            Default::default(),
            now,
        )
        .unwrap();
        room.make_tournament();
        let mut table = Self {
            room,
            now,
            effects: Vec::new(),
        };
        table.tool(HOST, add_referee(OTHER, false)).unwrap();
        table.enter(PLAYER).unwrap();
        table.effects.clear();
        table
    }

    fn game(&mut self, user: i32, command: Command) -> Result<Reply, Refusal> {
        let reply = self.room.run_tournament(Some(user), self.now, |it, room| {
            it.handle(room, user, command, |max| max)
        });
        self.effects.extend(self.room.take_effects());
        reply.unwrap()
    }

    fn enter(&mut self, user: i32) -> Result<Reply, Refusal> {
        self.game(user, Command::Join(Password::default()))
    }

    fn tool(&mut self, user: i32, command: Tool) -> Result<Reply, Refusal> {
        self.game(user, Command::Referee(command))
    }

    fn teams(&mut self) {
        let edit = serde_json::from_value(json!({ "type": "team_versus" })).unwrap();
        self.tool(HOST, Tool::ChangeSettings(edit)).unwrap();
    }

    /// The events that all referees got since the last time.
    fn reports(&mut self) -> Vec<Value> {
        let reports = self.effects.drain(..).filter_map(|effect| match effect {
            Effect::Report(None, report) => Some(json!(report.in_room(9))),
            _ => None,
        });
        reports.collect()
    }

    fn names(&mut self) -> Vec<String> {
        let name = |report: Value| report.as_object().unwrap().keys().next().unwrap().clone();
        self.reports().into_iter().map(name).collect()
    }

    fn members(&self) -> Vec<i32> {
        self.room
            .snapshot()
            .users
            .iter()
            .map(|it| it.user_id)
            .collect()
    }
}

fn add_referee(user: i32, is_restricted: bool) -> Tool {
    Tool::AddReferee {
        user,
        is_restricted,
    }
}

/// Moves a member to the last slot and the blue team.
fn to_blue(user_id: i32) -> Tool {
    Tool::Move(Move {
        user_id,
        slot: Some(3),
        team: Some(Team::Blue),
    })
}

#[test]
fn each_refusal_has_its_code() {
    use RefereeError::*;
    let invite_offline = |user| Tool::Invite {
        user,
        is_connected: false,
    };
    let freestyle = with(item(10), |it| {
        (it.freestyle, it.allowed_mods) = (true, vec![Default::default()])
    });
    let mut table = Table::new();
    table.tool(HOST, Tool::Ban(8)).unwrap();
    for (user, command, error) in [
        (PLAYER, Tool::Describe, NotReferee),
        (OTHER, add_referee(7, false), NotHost),
        (OTHER, Tool::RemoveReferee(HOST), NotHost),
        (HOST, add_referee(8, false), Banned),
        (HOST, add_referee(7, true), Restricted),
        (HOST, Tool::RemoveReferee(HOST), OnSelf),
        (HOST, Tool::RemoveReferee(7), NoSuchUser),
        (HOST, Tool::Ban(HOST), OnSelf),
        (HOST, Tool::Kick(7), NoSuchUser),
        (HOST, invite_offline(8), Banned),
        (HOST, invite_offline(7), NotConnected),
        (OTHER, Tool::Roll(RollRequest::default()), NoSuchUser),
        (OTHER, Tool::SetLock(true), NoSuchUser),
        (HOST, to_blue(PLAYER), WrongMatchType),
        (HOST, Tool::StopCountdown, NoCountdown),
        (HOST, Tool::Abort, WrongRoomState),
        (HOST, Tool::RemoveItem(99), NoSuchItem),
        (HOST, Tool::RemoveItem(1), WrongRoomState),
        (HOST, Tool::AddItem(propose(item(11))), RulesetMismatch),
        (
            HOST,
            Tool::AddItem(propose(freestyle)),
            FreestyleWithAllowedMods,
        ),
    ] {
        let before = table.room.snapshot();
        assert_eq!(
            table.tool(user, command.clone()),
            Err(error.into()),
            "{command:?}"
        );
        assert_eq!(table.room.snapshot(), before, "{command:?}");
    }
    assert_eq!(table.enter(8), Err(Refusal::RoomFull));
    assert_eq!(
        table.tool(HOST, Tool::Kick(HOST)),
        Err(Refusal::KickingReferee)
    );
    assert_eq!(
        table.tool(OTHER, Tool::AddItem(propose(item(10)))),
        Err(Refusal::NoSuchMember)
    );
}

#[test]
fn a_referee_takes_a_slot_but_no_team_and_moves_players_despite_the_lock() {
    let mut table = Table::new();
    table.teams();
    table.tool(HOST, Tool::SetLock(true)).unwrap();
    assert_eq!(table.room.snapshot().users[0].match_state.0, None);
    table.reports();

    assert_eq!(
        table.tool(OTHER, to_blue(HOST)),
        Err(Refusal::RefereeOnTeam)
    );
    table.tool(OTHER, to_blue(PLAYER)).unwrap();
    let state =
        json!({ "type": "team_versus", "locked": true, "slots": [HOST, null, null, PLAYER] });
    assert_eq!(
        table.reports(),
        [
            json!({ "MatchStateChanged": { "room_id": 9, "state": state } }),
            json!({ "UserTeamChanged": { "room_id": 9, "user_id": PLAYER, "team": "blue" } }),
        ]
    );
}

#[test]
fn a_match_is_reported_from_its_countdown_to_its_end() {
    let mut table = Table::new();
    table.teams();
    table.enter(HOST).unwrap();
    table.game(HOST, DOWNLOADED).unwrap();
    table.game(PLAYER, DOWNLOADED).unwrap();
    table
        .game(PLAYER, Command::ChangeState(UserState::Ready))
        .unwrap();
    table.reports();

    table.tool(HOST, Tool::Start(Some(30))).unwrap();
    table.tool(HOST, Tool::Start(None)).unwrap();
    assert_eq!(
        table.reports(),
        [
            json!({ "CountdownStarted": {
                "room_id": 9, "countdown_id": 1, "seconds": 30.0, "type": "match_start"
            } }),
            json!({ "CountdownStopped": {
                "room_id": 9, "countdown_id": 1, "type": "match_start"
            } }),
            json!({ "MatchStarted": {
                "room_id": 9, "playlist_item_id": 1, "type": "team_versus",
                "teams": { "3": "red" }, "slots": { "1": 0, "3": 1 }
            } }),
        ]
    );
    assert_eq!(table.room.snapshot().users[0].state, UserState::Idle);
    for state in [
        UserState::Loaded,
        UserState::ReadyForGameplay,
        UserState::FinishedPlay,
    ] {
        table.game(PLAYER, Command::ChangeState(state)).unwrap();
    }
    assert_eq!(
        table.names()[..4],
        [
            "UserStatusChanged",
            "UserStatusChanged",
            "MatchCompleted",
            "PlaylistItemChanged"
        ]
    );
}

#[test]
fn an_aborted_match_is_reported_before_its_item_ends_and_one_with_nobody_ready_is_skipped() {
    let mut table = Table::new();
    table.tool(HOST, Tool::Start(None)).unwrap();
    assert_eq!(
        table.names()[..2],
        ["PlaylistItemChanged", "PlaylistItemAdded"]
    );

    table.game(PLAYER, DOWNLOADED).unwrap();
    table
        .game(PLAYER, Command::ChangeState(UserState::Ready))
        .unwrap();
    table.tool(HOST, Tool::Start(None)).unwrap();
    table.reports();
    table.tool(OTHER, Tool::Abort).unwrap();
    let names = table.names();
    assert_eq!(
        names[names.iter().position(|it| it == "MatchAborted").unwrap() + 1],
        "PlaylistItemChanged"
    );
}

#[test]
fn a_referees_game_acts_as_the_same_member_and_cannot_play() {
    let mut table = Table::new();
    table.tool(OTHER, Tool::Join).unwrap();
    table.enter(4).unwrap();
    table.reports();
    table.enter(OTHER).unwrap();
    assert_eq!(table.effects, [Effect::AttachCaller(OTHER)]);

    assert_eq!(
        table.game(OTHER, Command::ChangeState(UserState::Ready)),
        Err(Refusal::RefereePlaying)
    );
    assert_eq!(
        table.game(OTHER, Command::VoteToSkipIntro),
        Err(Refusal::RefereeCannot("vote to skip"))
    );
    assert_eq!(
        table.game(OTHER, Command::Kick(HOST)),
        Err(Refusal::KickingReferee)
    );
    assert_eq!(table.game(PLAYER, Command::Kick(4)), Err(Refusal::NotHost));
    table.game(OTHER, Command::Kick(4)).unwrap();
    assert!(table.reports().contains(
        &json!({ "UserKicked": { "room_id": 9, "kicked_user_id": 4, "kicking_user_id": OTHER } })
    ));
    assert_eq!(
        table.game(OTHER, Command::StartMatch),
        Err(Refusal::NobodyReady)
    );

    table.game(OTHER, Command::Leave).unwrap();
    assert!(matches!(
        table.effects[..],
        [
            Effect::Tell(OTHER, Event::UserKicked(_)),
            Effect::DetachGame(OTHER)
        ]
    ));
    assert_eq!(table.members(), [HOST, PLAYER, OTHER]);
}

#[test]
fn a_host_who_leaves_keeps_their_rights_and_joining_twice_harms_nothing() {
    let mut table = Table::new();
    table.tool(OTHER, Tool::Join).unwrap();
    table.reports();
    table.tool(HOST, Tool::Leave).unwrap();
    assert_eq!(
        table.names(),
        ["MatchStateChanged", "UserLeft", "RefereeRemoved"]
    );
    let Ok(Reply::Room(joined)) = table.enter(4) else {
        panic!("a player can join");
    };
    let host = joined.host.expect("the game needs a host");
    assert_eq!((host.user_id, host.role), (HOST, Role::Referee));
    table.game(4, Command::Leave).unwrap();

    table.tool(HOST, Tool::Join).unwrap();
    table.tool(HOST, Tool::Join).unwrap();
    assert_eq!(table.members(), [PLAYER, OTHER, HOST]);
    table.tool(HOST, Tool::RemoveReferee(OTHER)).unwrap();
    assert_eq!(
        table.tool(OTHER, Tool::Join),
        Err(RefereeError::NotReferee.into())
    );
}

#[test]
fn a_banned_referee_loses_their_rights() {
    let mut table = Table::new();
    table.tool(OTHER, Tool::Join).unwrap();
    table.reports();
    table.tool(HOST, Tool::Ban(OTHER)).unwrap();
    assert_eq!(
        table.names(),
        ["MatchStateChanged", "UserKicked", "UserBanned"]
    );
    assert_eq!(
        table.tool(OTHER, Tool::Describe),
        Err(RefereeError::NotReferee.into())
    );
    assert_eq!(
        table.game(PLAYER, Command::Invite),
        Ok(Reply::InvitationExcept(Password::default(), vec![OTHER]))
    );
}

#[test]
fn a_banned_host_can_neither_add_nor_remove_referees() {
    let mut table = Table::new();
    table.tool(OTHER, Tool::Ban(HOST)).unwrap();
    for command in [add_referee(7, false), Tool::RemoveReferee(OTHER)] {
        assert_eq!(table.tool(HOST, command), Err(RefereeError::NotHost.into()));
    }
}

#[test]
fn an_empty_room_lives_for_half_an_hour_and_any_join_saves_it() {
    let mut table = Table::new();
    table.tool(HOST, Tool::Leave).unwrap();
    table.game(PLAYER, Command::Leave).unwrap();
    assert_eq!(
        table.room.lapses_at(),
        Some(table.now.instant + Duration::from_mins(30))
    );
    table.enter(4).unwrap();
    assert_eq!((table.room.lapses_at(), table.members()), (None, vec![4]));

    table.game(4, Command::Leave).unwrap();
    table.now.instant += Duration::from_mins(30);
    table.room.run_tournament(None, table.now, |_, _| ());
    assert_eq!(
        (table.room.take_effects(), table.room.lapses_at()),
        (vec![Effect::Close(None)], None)
    );
}

#[test]
fn closing_ends_the_room_and_all_rights_even_for_a_caller_who_has_not_joined() {
    let mut table = Table::new();
    table.tool(OTHER, Tool::Close).unwrap();
    assert_eq!(table.effects.last(), Some(&Effect::Close(Some(OTHER))));
    assert!(
        table.members().is_empty()
            && table.room.lapses_at().is_none()
            && table.room.referees().unwrap().is_empty()
    );
}
