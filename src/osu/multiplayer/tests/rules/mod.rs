//! The rules of a standard room: commands go in, and the events come out as short text.

mod countdowns;
mod items;
mod membership;
mod mod_table;
mod play;
mod playlist;
mod random;
mod settings;
mod slots;
mod styles;

use super::table::{Table, at};
use super::{fixtures::*, story};
use crate::osu::ModTable;
use crate::osu::multiplayer::{
    command::Command::{self, *},
    entity, limits,
    refusal::Refusal,
    room::{Input, Room, StoreAnswer},
    types::{UserState::*, *},
};

const NOT_HOST: &str = "User is attempting to perform a host level operation while not the host";

impl Table {
    fn open(settings: Settings, items: Vec<Item>) -> Result<Self, Refusal> {
        Self::open_with(ModTable::default(), settings, items)
    }

    fn open_with(mods: ModTable, settings: Settings, items: Vec<Item>) -> Result<Self, Refusal> {
        let (playlist, now) = (items.into_iter().map(propose).collect(), entity::now());
        let mut table = Self::new(Room::open(1, settings, playlist, mods.into(), now)?, now);
        table.input(Input::Open(1));
        assert_eq!(table.story(), "");
        Ok(table)
    }

    /// Users 1 to `count`, with 1 as the host and beatmap 10 as item 1.
    fn of(count: i32) -> Self {
        Self::set_up(count, |_| {})
    }

    fn set_up(count: i32, change: impl FnOnce(&mut Settings)) -> Self {
        let settings = with(settings(), change);
        let mut table = Self::open(settings.clone(), vec![item(10)]).unwrap();
        for user in 2..=count {
            table.call(user, Join(settings.password.clone()));
        }
        table
    }

    fn loading(mut self) -> Self {
        self.everyone(DOWNLOADED);
        self.call(1, ChangeState(Ready));
        self.call(1, StartMatch);
        self
    }

    fn playing(self) -> Self {
        let mut table = self.loading();
        table.everyone(ChangeState(Loaded));
        table.everyone(ChangeState(ReadyForGameplay));
        table
    }

    /// Lets the current item's turn pass unplayed.
    fn skip_item(&mut self) -> String {
        self.call(1, count_down(seconds(1)));
        self.wait(seconds(1))
    }

    fn change(&mut self, change: impl FnOnce(&mut Settings)) -> String {
        let settings = with(self.view().settings, change);
        self.call(1, ChangeSettings(settings))
    }

    #[track_caller]
    fn refusal(&mut self, user: i32, command: Command) -> String {
        self.attempt(user, command).unwrap_err().to_string()
    }
}

fn refusal_to_open(settings: Settings, items: Vec<Item>) -> String {
    Table::open(settings, items).err().unwrap().to_string()
}

fn teams_of(count: i32, limit: Option<u8>) -> Table {
    Table::set_up(count, |it| {
        (it.match_type, it.max_participants) = (MatchType::TeamVersus, limit);
    })
}

#[test]
fn only_members_give_commands() {
    let mut table = Table::of(1);
    for command in [
        StartMatch,
        Invite,
        Describe,
        Kick(1),
        roll(None),
        add(item(10)),
    ] {
        let refusal = table.refusal(9, command);
        assert_eq!(refusal, "This user has not yet joined a multiplayer room.");
    }
    assert_eq!(table.call(9, Leave), "");
}

#[test]
fn only_the_host_runs_the_room() {
    let mut table = Table::of(3);
    let requests = [count_down(seconds(5)), stop_countdown(1), lock(true)];
    let methods = [
        Kick(3),
        TransferHost(2),
        ChangeSettings(settings()),
        StartMatch,
        AbortMatch,
    ];
    for command in methods.into_iter().chain(requests) {
        assert_eq!(table.refusal(2, command), NOT_HOST);
    }
}

#[test]
fn undefined_enum_values_are_unexpected() {
    let mut table = Table::of(1);
    for command in [
        ChangeState(9.into()),
        ChangeAvailability(with(Availability::default(), |it| it.state = 5.into())),
        ChangeSettings(with(settings(), |it| it.match_type = 5.into())),
        ChangeSettings(with(settings(), |it| it.queue_mode = (-1).into())),
    ] {
        assert!(matches!(
            table.attempt(1, command),
            Err(Refusal::Unexpected(_))
        ));
    }
}

#[test]
fn a_roll_gives_every_face_and_no_other() {
    let mut table = Table::of(2);
    let mut rolls: Vec<_> = (0..100).map(|_| table.call(2, roll(Some(2)))).collect();
    rolls.sort();
    rolls.dedup();
    assert_eq!(rolls, ["2 rolls d2: 1", "2 rolls d2: 2"]);
    assert!(table.call(2, roll(None)).starts_with("2 rolls d100: "));
    for max in [0, 1, 101] {
        assert_eq!(
            table.refusal(2, roll(Some(max))),
            "Invalid roll request. Max must be in [2, 100] range inclusive."
        );
    }
}
