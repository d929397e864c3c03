//! Small values that the tests are written in.

use std::time::Duration;

use crate::{
    encoding::{FlatMap, RawValue},
    osu::{
        Beatmap,
        multiplayer::{
            command::{Command, Proposal, Style},
            matchmaking::store::{Face, Rating},
            types::*,
        },
        wire::ApiMod,
        wire::ranked::{Card, Guid},
    },
};

pub(super) const DOWNLOADED: Command = Command::ChangeAvailability(Availability {
    state: DownloadState::LocallyAvailable,
    download_progress: None,
});

/// Beatmaps 10 to 39 exist. The tens are the set, and those that end in 1 are for taiko.
pub(super) fn beatmap(id: i32) -> Option<Beatmap> {
    (10..40).contains(&id).then(|| Beatmap {
        set_id: id / 10,
        checksum: Some(format!("md5-{id}")),
        ruleset: i32::from(id % 10 == 1),
        stars: f64::from(id) / 4.0,
    })
}

pub(super) fn item(beatmap_id: i32) -> Item {
    Item {
        beatmap_id,
        beatmap_checksum: format!("md5-{beatmap_id}"),
        ..Item::default()
    }
}

pub(super) const fn rating(mu: f64) -> Rating {
    Rating { mu, sig: 150.0 }
}

pub(super) fn face(beatmap_id: i32) -> Face {
    Face {
        item: item(beatmap_id),
        beatmap: beatmap(beatmap_id).unwrap(),
        rating: rating(1200.0),
    }
}

pub(super) fn card(number: u128) -> Card {
    Card { id: Guid(number) }
}

pub(super) fn with<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}

pub(super) fn propose(item: Item) -> Proposal {
    let beatmap = beatmap(item.beatmap_id);
    Proposal { item, beatmap }
}

pub(super) fn add(item: Item) -> Command {
    Command::AddItem(propose(item))
}

pub(super) fn edit(id: i64, item: Item) -> Command {
    Command::EditItem(propose(Item { id, ..item }))
}

pub(super) fn style(beatmap_id: Option<i32>, ruleset_id: Option<i32>) -> Command {
    Command::ChangeStyle(Style {
        beatmap_id,
        ruleset_id,
        beatmap: beatmap_id.and_then(beatmap),
    })
}

pub(super) fn mods(acronyms: &str) -> Vec<ApiMod> {
    let plain = |acronym: &str| ApiMod {
        acronym: acronym.to_owned(),
        settings: FlatMap(Vec::new()),
    };
    acronyms.split_whitespace().map(plain).collect()
}

/// Beatmap 10 with these mods.
pub(super) fn modded(ruleset_id: i32, required: &str, allowed: &str, freestyle: bool) -> Item {
    Item {
        ruleset_id,
        required_mods: mods(required),
        allowed_mods: mods(allowed),
        freestyle,
        ..item(10)
    }
}

/// A mod with a text setting of this length.
pub(super) fn bulky_mod(acronym: &str, length: usize) -> Vec<ApiMod> {
    let text: RawValue = serde_json::from_str(&format!("{:?}", "x".repeat(length))).unwrap();
    with(mods(acronym), |it| {
        it[0].settings.0.push(("note".into(), text));
    })
}

pub(super) fn bulky_item(length: usize) -> Item {
    with(item(10), |it| it.required_mods = bulky_mod("DT", length))
}

pub(super) fn settings() -> Settings {
    Settings {
        name: "Friday night".into(),
        match_type: MatchType::HeadToHead,
        ..Settings::default()
    }
}

pub(super) fn join(password: &str) -> Command {
    Command::Join(Password(password.into()))
}

pub(super) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(super) fn count_down(length: Duration) -> Command {
    let duration = length.into();
    Command::Request(MatchRequest::StartMatchCountdown(CountdownLength {
        duration,
    }))
}

pub(super) fn stop_countdown(id: i32) -> Command {
    Command::Request(MatchRequest::StopCountdown(CountdownId { id }))
}

pub(super) fn change_team(team_id: i32) -> Command {
    Command::Request(MatchRequest::ChangeTeam(TeamChoice { team_id }))
}

pub(super) fn change_slot(slot_id: u8) -> Command {
    Command::Request(MatchRequest::ChangeSlot(SlotChoice { slot_id }))
}

pub(super) fn lock(locked: bool) -> Command {
    Command::Request(MatchRequest::SetLockState(LockState { locked }))
}

pub(super) fn roll(max: Option<u32>) -> Command {
    Command::Request(MatchRequest::Roll(RollRequest { max }))
}
