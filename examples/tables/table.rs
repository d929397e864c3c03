//! A table: two seats, one game at a time, and any stewards who watch.

use std::time::Duration;

use oneseat::{
    CloseReason, Deadline, Ending, Entity, EntityId, Hub, HubError, Members, Restored, SavedEntity,
    UserId,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use crate::App;
use crate::board::Board;
use crate::players::{Event, Player};
use crate::stewards::Steward;
use crate::store::GameResult;

pub const TURN_TIME: Duration = Duration::from_secs(30);
pub const HOLD_TIME: Duration = Duration::from_secs(20);

pub struct Table {
    app: App,
    state: State,
}

/// All that must survive the process.
#[derive(Serialize, Deserialize)]
pub struct State {
    id: EntityId,
    name: String,
    /// The server's own tables stay when nobody sits at them.
    permanent: bool,
    seats: Vec<Seat>,
    board: Board,
    /// The id of the game that is played here, or was last.
    game: String,
    /// Set while a game is in progress.
    turn_ends: Option<Deadline>,
    /// Results that the database did not take. The end hook tries them again.
    unsaved: Vec<GameResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    pub user: UserId,
    /// `None` until it has been read from the database.
    pub wins: Option<u32>,
    pub away: bool,
}

/// A table as its clients see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub id: EntityId,
    pub name: String,
    /// The id that its result will have, during a game.
    pub game: Option<String>,
    pub seats: Vec<Seat>,
    pub board: Board,
    /// The seat that is to move, during a game.
    pub turn: Option<usize>,
    pub seconds_left: Option<u64>,
}

/// Each hub sends only the commands that its own clients may give.
#[derive(Serialize, Deserialize)]
pub enum Command {
    Sit,
    Play(usize),
    Leave,
    Watch,
    Look,
    /// Ends the table, and the server's keeping of it.
    Close,
}

type Players<'a> = Members<'a, Player>;

impl Entity for Table {
    const KIND: &str = "table";
    const SEAT_FOLLOWS_USER: bool = true;
    type Hub = Player;
    type Command = Command;
    type Reply = View;

    fn handle(
        &mut self,
        caller: &UserId,
        command: Command,
        players: &mut Players<'_>,
    ) -> Result<View, HubError> {
        match command {
            Command::Sit => self.sit(caller, players)?,
            Command::Play(cell) => self.play(caller, cell, players)?,
            Command::Leave => self.get_up(caller, "resignation", players),
            Command::Watch => players.on::<Steward>().admit_caller(Event::TableClosed),
            Command::Look | Command::Close => return self.handle_server(command, players),
        }
        Ok(self.view())
    }

    fn handle_server(
        &mut self,
        command: Command,
        players: &mut Players<'_>,
    ) -> Result<View, HubError> {
        if let Command::Close = command {
            tell_all(Event::TableClosed, players);
            self.state.permanent = false;
            self.clear(players);
        }
        Ok(self.view())
    }

    fn outlives_members(&self) -> bool {
        self.state.permanent
    }

    fn hold_time(&self) -> Duration {
        HOLD_TIME
    }

    fn away(&mut self, user: &UserId, players: &mut Players<'_>) {
        self.change_seat(user, players, |seat| seat.away = true);
    }

    fn back(&mut self, user: &UserId, players: &mut Players<'_>) {
        self.change_seat(user, players, |seat| seat.away = false);
    }

    fn departed(&mut self, user: &UserId, hub: &str, why: CloseReason, players: &mut Players<'_>) {
        if hub == Player::NAME {
            let how = match why {
                CloseReason::ClientClosed => "resignation",
                CloseReason::Kicked | CloseReason::Banned | CloseReason::TokenRevoked => "removal",
                _ => "lost connection",
            };
            self.get_up(user, how, players);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.state.turn_ends.map(Instant::from)
    }

    fn timer(&mut self, players: &mut Players<'_>) {
        self.finish(Some(1 - self.state.board.turn()), "timeout", players);
    }

    fn summary(&self) -> impl Serialize {
        let state = self.state.turn_ends.map_or("open", |_| "playing");
        json!({ "name": self.state.name, "state": state, "players": self.state.seats.len() })
    }

    async fn ended(self, why: Ending) {
        for result in self.state.unsaved {
            if let Err(error) = self.app.store.clone().save(result.clone()).await {
                log::error!(
                    "table {} ended ({why:?}) without saving {result:?}: {error}",
                    self.state.id
                );
            }
        }
    }
}

impl SavedEntity for Table {
    type State = State;

    fn state(&self) -> &State {
        &self.state
    }

    fn restore(state: State, app: &App) -> Self {
        let app = app.clone();
        Self { app, state }
    }

    fn restored(&mut self, _: Restored, players: &mut Players<'_>) {
        for seat in self.state.seats.iter().filter(|seat| seat.wins.is_none()) {
            self.read_wins(seat.user.clone(), players);
        }
    }
}

impl Table {
    pub fn new(app: &App, id: EntityId, name: &str) -> Self {
        let state = State {
            id,
            name: name.to_owned(),
            permanent: false,
            seats: Vec::new(),
            board: Board::default(),
            game: String::new(),
            turn_ends: None,
            unsaved: Vec::new(),
        };
        Self::restore(state, app)
    }

    pub fn permanent(mut self) -> Self {
        self.state.permanent = true;
        self
    }

    fn sit(&mut self, user: &UserId, players: &mut Players<'_>) -> Result<(), HubError> {
        if players.contains(user) || players.len() == 2 {
            return Err(HubError::new("There is no seat for you at that table."));
        }
        players.admit_caller(Event::TableClosed);
        let user = user.clone();
        self.state.seats.push(Seat {
            user: user.clone(),
            wins: None,
            away: false,
        });
        self.state.game = format!("{:032x}", rand::random::<u128>());
        self.state.turn_ends = (players.len() == 2).then(|| Deadline::after(TURN_TIME));
        self.show(players);
        self.read_wins(user, players);
        Ok(())
    }

    /// The table goes on while the database is read, and the answer comes as a step.
    fn read_wins(&self, user: UserId, players: &mut Players<'_>) {
        let wins = self.app.store.clone().wins(user.clone());
        players.spawn(wins, move |table: &mut Self, wins, players| {
            table.change_seat(&user, players, |seat| seat.wins = wins.ok());
        });
    }

    fn play(
        &mut self,
        user: &UserId,
        cell: usize,
        players: &mut Players<'_>,
    ) -> Result<(), HubError> {
        let seat = self
            .seat_of(user)
            .filter(|_| self.state.turn_ends.is_some());
        let seat = seat.ok_or_else(|| HubError::new("You are not in a game."))?;
        self.state.board.play(seat, cell).map_err(HubError::new)?;
        self.state.turn_ends = Some(Deadline::after(TURN_TIME));
        self.show(players);
        if self.state.board.has_line(seat) {
            self.finish(Some(seat), "three in a row", players);
        } else if self.state.board.is_full() {
            self.finish(None, "a full board", players);
        }
        Ok(())
    }

    fn get_up(&mut self, user: &UserId, how: &str, players: &mut Players<'_>) {
        match self.seat_of(user) {
            Some(seat) if self.state.turn_ends.is_some() => {
                self.finish(Some(1 - seat), how, players)
            }
            Some(_) => self.clear(players),
            None => {}
        }
    }

    /// Saves the result before anyone hears of it, so that a client that asks finds it.
    fn finish(&mut self, winner: Option<usize>, how: &str, players: &mut Players<'_>) {
        self.state.turn_ends = None;
        let result = GameResult {
            id: self.state.game.clone(),
            players: [0, 1].map(|seat| self.state.seats[seat].user.clone()),
            winner: winner.map(|seat| self.state.seats[seat].user.clone()),
            how: how.to_owned(),
            board: self.state.board.clone(),
        };
        let saving = self.app.store.clone().save(result.clone());
        players.commit(saving, |table: &mut Self, saved, players| {
            if saved.is_err() {
                table.state.unsaved.push(result.clone());
            }
            table.app.games_played.inc();
            tell_all(Event::Finished(result), players);
            table.clear(players);
            Ok(None)
        });
    }

    /// Sends everyone away, which ends a table that is not permanent.
    fn clear(&mut self, players: &mut Players<'_>) {
        (self.state.board, self.state.turn_ends) = (Board::default(), None);
        for seat in self.state.seats.drain(..) {
            players.remove(&seat.user);
        }
        let mut stewards = players.on::<Steward>();
        for steward in Vec::from_iter(stewards.users().cloned()) {
            stewards.remove(&steward);
        }
    }

    fn seat_of(&self, user: &UserId) -> Option<usize> {
        self.state.seats.iter().position(|seat| seat.user == *user)
    }

    fn change_seat(
        &mut self,
        user: &UserId,
        players: &mut Players<'_>,
        change: impl FnOnce(&mut Seat),
    ) {
        if let Some(seat) = self.seat_of(user) {
            change(&mut self.state.seats[seat]);
            self.show(players);
        }
    }

    fn show(&self, players: &mut Players<'_>) {
        tell_all(Event::Table(self.view()), players);
    }

    fn view(&self) -> View {
        View {
            id: self.state.id,
            name: self.state.name.clone(),
            game: self.state.turn_ends.map(|_| self.state.game.clone()),
            seats: self.state.seats.clone(),
            board: self.state.board.clone(),
            turn: self.state.turn_ends.map(|_| self.state.board.turn()),
            seconds_left: self.state.turn_ends.map(|ends| ends.remaining().as_secs()),
        }
    }
}

fn tell_all(event: Event, players: &mut Players<'_>) {
    players.send_all(event.clone());
    players.on::<Steward>().send_all(event);
}
