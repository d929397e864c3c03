//! Random commands: often the step that moves a match on, otherwise anything, valid or not.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use super::fixtures::*;
use crate::osu::multiplayer::{command::Command, types::*};

pub(super) const USERS: std::ops::RangeInclusive<i32> = 1..=6;

fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

pub(super) fn any_settings(rng: &mut StdRng) -> Settings {
    Settings {
        password: Password(pick(rng, &["", "", "secret"]).into()),
        match_type: pick(rng, &[1, 1, 1, 2, 2, 2, 3]).into(),
        queue_mode: rng.random_range(0..3).into(),
        auto_start_duration: seconds(pick(rng, &[0, 0, 10])).into(),
        max_participants: pick(rng, &[None, None, Some(2), Some(5), Some(8)]),
        ..settings()
    }
}

pub(super) fn any_item(rng: &mut StdRng) -> Item {
    let (beatmap, ruleset_id) = pick(rng, &[(10, 0), (11, 1), (12, 2), (20, 0), (99, 0)]);
    let freestyle = rng.random();
    Item {
        ruleset_id,
        freestyle,
        required_mods: mods(pick(rng, &["", "HR", "DT"])),
        allowed_mods: mods(if freestyle { "" } else { "HD FL" }),
        expired: rng.random(),
        ..item(beatmap)
    }
}

/// What the game would do next for this member.
fn onward(room: &Snapshot, user: &RoomUser) -> Command {
    let is_host = room.host.as_ref().unwrap().user_id == user.user_id;
    Command::ChangeState(match user.state {
        UserState::Idle if user.availability == Availability::default() => return DOWNLOADED,
        UserState::Idle => UserState::Ready,
        UserState::Ready if is_host => return Command::StartMatch,
        UserState::WaitingForLoad => UserState::Loaded,
        UserState::Loaded => UserState::ReadyForGameplay,
        UserState::Playing => UserState::FinishedPlay,
        _ => UserState::Idle,
    })
}

pub(super) fn any_command(rng: &mut StdRng, room: &Snapshot, user: i32) -> Command {
    let Some(user) = room.users.iter().find(|it| it.user_id == user) else {
        return join(pick(rng, &[&room.settings.password.0[..], "secret"]));
    };
    let item_id = room.playlist.last().unwrap().id + 1 - rng.random_range(0..5);
    match rng.random_range(0..60) {
        0 => Command::Leave,
        1 => Command::Kick(rng.random_range(USERS)),
        2 => Command::TransferHost(rng.random_range(USERS)),
        3 => Command::Invite,
        4..=6 => Command::ChangeSettings(any_settings(rng)),
        7 | 8 => Command::ChangeState(rng.random_range(0..10).into()),
        9 => Command::AbortGameplay,
        10 => Command::AbortMatch,
        11 => Command::VoteToSkipIntro,
        12 => change_team(rng.random_range(0..3)),
        13 => change_slot(rng.random_range(0..8)),
        14 => lock(rng.random()),
        15 => count_down(seconds(rng.random_range(0..20))),
        16 => stop_countdown(rng.random_range(0..10)),
        17..=19 => add(any_item(rng)),
        20 | 21 => edit(item_id, any_item(rng)),
        22 | 23 => Command::RemoveItem(item_id),
        24 | 25 => style(
            pick(rng, &[None, Some(11), Some(12), Some(20)]),
            pick(rng, &[None, Some(1), Some(3)]),
        ),
        26 | 27 => Command::ChangeMods(mods(pick(rng, &["", "HD", "HR", "fl HD"]))),
        _ => onward(room, user),
    }
}
