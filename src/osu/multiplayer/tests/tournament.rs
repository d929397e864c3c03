//! The rules of a tournament room, as tools and games see them.

use std::time::Duration;

use serde_json::{Value, json};

use super::fixtures::{DOWNLOADED, item, join, propose, settings, with};
use super::table::Table;
use crate::osu::multiplayer::{
    command::{Command, Reply},
    entity,
    referee::command::{RefereeCommand as Tool, RefereeError},
    referee::types::{Move, Team},
    refusal::Refusal,
    room::{Effect, Input, Room},
    types::*,
};

const HOST: i32 = 1;
const OTHER: i32 = 2;
const PLAYER: i32 = 3;

impl Table {
    /// The host, who has joined, a second referee, who has not, and one player.
    fn tournament() -> Self {
        let settings = with(settings(), |it| it.max_participants = Some(4));
        let (playlist, now) = (vec![propose(item(10))], entity::now());
        let mut room = Room::open(HOST, settings, playlist, Default::default(), now).unwrap();
        room.make_tournament();
        let mut table = Self::new(room, now);
        table.tool(HOST, add_referee(OTHER, false));
        table.call(PLAYER, join(""));
        table
    }

    /// Gives a command from a game. Only its own effects are unread afterwards.
    #[track_caller]
    fn game(&mut self, user: i32, command: Command) -> Reply {
        self.effects.clear();
        self.ask(user, command).unwrap()
    }

    #[track_caller]
    fn tool(&mut self, user: i32, command: Tool) {
        self.game(user, Command::Referee(command));
    }

    #[track_caller]
    fn assert_tool_refused(&mut self, user: i32, command: Tool, why: impl Into<Refusal>) {
        self.assert_refused(user, Command::Referee(command), why);
    }

    fn teams(&mut self) {
        let edit = serde_json::from_value(json!({ "type": "team_versus" })).unwrap();
        self.tool(HOST, Tool::ChangeSettings(edit));
    }

    /// The events that all referees got, among the unread effects.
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
    let mut table = Table::tournament();
    table.tool(HOST, Tool::Ban(8));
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
        table.assert_tool_refused(user, command, error);
    }
    table.assert_refused(8, join(""), Refusal::RoomFull);
    table.assert_tool_refused(HOST, Tool::Kick(HOST), Refusal::KickingReferee);
    table.assert_tool_refused(
        OTHER,
        Tool::AddItem(propose(item(10))),
        Refusal::NoSuchMember,
    );
}

#[test]
fn a_referee_takes_a_slot_but_no_team_and_moves_players_despite_the_lock() {
    let mut table = Table::tournament();
    table.teams();
    table.tool(HOST, Tool::SetLock(true));
    assert_eq!(table.room.snapshot().users[0].match_state.0, None);

    table.assert_tool_refused(OTHER, to_blue(HOST), Refusal::RefereeOnTeam);
    table.tool(OTHER, to_blue(PLAYER));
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
    let mut table = Table::tournament();
    table.teams();
    table.game(HOST, join(""));
    table.game(HOST, DOWNLOADED);
    table.game(PLAYER, DOWNLOADED);
    table.game(PLAYER, Command::ChangeState(UserState::Ready));

    table.tool(HOST, Tool::Start(Some(30)));
    let counting = table.reports();
    table.tool(HOST, Tool::Start(None));
    assert_eq!(
        [counting, table.reports()].concat(),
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
        table.ask(PLAYER, Command::ChangeState(state)).unwrap();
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
    let mut table = Table::tournament();
    table.tool(HOST, Tool::Start(None));
    assert_eq!(
        table.names()[..2],
        ["PlaylistItemChanged", "PlaylistItemAdded"]
    );

    table.game(PLAYER, DOWNLOADED);
    table.game(PLAYER, Command::ChangeState(UserState::Ready));
    table.tool(HOST, Tool::Start(None));
    table.tool(OTHER, Tool::Abort);
    let names = table.names();
    assert_eq!(
        names[names.iter().position(|it| it == "MatchAborted").unwrap() + 1],
        "PlaylistItemChanged"
    );
}

#[test]
fn a_referees_game_acts_as_the_same_member_and_cannot_play() {
    let mut table = Table::tournament();
    table.tool(OTHER, Tool::Join);
    table.game(4, join(""));
    table.game(OTHER, join(""));
    assert_eq!(table.effects, [Effect::AttachCaller(OTHER)]);

    table.assert_refused(
        OTHER,
        Command::ChangeState(UserState::Ready),
        Refusal::RefereePlaying,
    );
    table.assert_refused(
        OTHER,
        Command::VoteToSkipIntro,
        Refusal::RefereeCannot("vote to skip"),
    );
    table.assert_refused(OTHER, Command::Kick(HOST), Refusal::KickingReferee);
    table.assert_refused(PLAYER, Command::Kick(4), Refusal::NotHost);
    table.game(OTHER, Command::Kick(4));
    assert!(table.reports().contains(
        &json!({ "UserKicked": { "room_id": 9, "kicked_user_id": 4, "kicking_user_id": OTHER } })
    ));
    table.assert_refused(OTHER, Command::StartMatch, Refusal::NobodyReady);

    table.game(OTHER, Command::Leave);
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
    let mut table = Table::tournament();
    table.tool(OTHER, Tool::Join);
    table.tool(HOST, Tool::Leave);
    assert_eq!(
        table.names(),
        ["MatchStateChanged", "UserLeft", "RefereeRemoved"]
    );
    let Reply::Room(joined) = table.game(4, join("")) else {
        panic!("a player can join");
    };
    let host = joined.host.expect("the game needs a host");
    assert_eq!((host.user_id, host.role), (HOST, Role::Referee));
    table.game(4, Command::Leave);

    table.tool(HOST, Tool::Join);
    table.tool(HOST, Tool::Join);
    assert_eq!(table.members(), [PLAYER, OTHER, HOST]);
    table.tool(HOST, Tool::RemoveReferee(OTHER));
    table.assert_tool_refused(OTHER, Tool::Join, RefereeError::NotReferee);
}

#[test]
fn a_banned_referee_loses_their_rights() {
    let mut table = Table::tournament();
    table.tool(OTHER, Tool::Join);
    table.tool(HOST, Tool::Ban(OTHER));
    assert_eq!(
        table.names(),
        ["MatchStateChanged", "UserKicked", "UserBanned"]
    );
    table.assert_tool_refused(OTHER, Tool::Describe, RefereeError::NotReferee);
    assert_eq!(
        table.game(PLAYER, Command::Invite),
        Reply::InvitationExcept(Password::default(), vec![OTHER])
    );
}

#[test]
fn a_banned_host_can_neither_add_nor_remove_referees() {
    let mut table = Table::tournament();
    table.tool(OTHER, Tool::Ban(HOST));
    for command in [add_referee(7, false), Tool::RemoveReferee(OTHER)] {
        table.assert_tool_refused(HOST, command, RefereeError::NotHost);
    }
}

#[test]
fn an_empty_room_lives_for_half_an_hour_and_any_join_saves_it() {
    let mut table = Table::tournament();
    table.tool(HOST, Tool::Leave);
    table.game(PLAYER, Command::Leave);
    assert_eq!(
        table.room.lapses_at(),
        Some(table.now + Duration::from_mins(30))
    );
    table.game(4, join(""));
    assert_eq!((table.room.lapses_at(), table.members()), (None, vec![4]));

    table.game(4, Command::Leave);
    table.now += Duration::from_mins(30);
    table.effects.clear();
    table.input(Input::Timer);
    assert_eq!(table.effects, [Effect::Close(None)]);
    assert_eq!(table.room.lapses_at(), None);
}

#[test]
fn closing_ends_the_room_and_all_rights_even_for_a_caller_who_has_not_joined() {
    let mut table = Table::tournament();
    table.tool(OTHER, Tool::Close);
    assert_eq!(table.effects.last(), Some(&Effect::Close(Some(OTHER))));
    assert!(
        table.members().is_empty()
            && table.room.lapses_at().is_none()
            && table.room.referees().unwrap().is_empty()
    );
}
