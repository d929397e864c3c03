//! A table: two seats, one game at a time, and any stewards who watch.

use std::time::Duration;

use oneseat::{CloseReason, Ending, Entity, EntityId, Hub, HubError, Members, UserId};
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
    id: EntityId,
    name: String,
    /// The server's own tables stay when nobody sits at them.
    permanent: bool,
    seats: Vec<Seat>,
    board: Board,
    /// The id of the game that is played here, or was last.
    game: String,
    /// Set while a game is in progress.
    turn_ends: Option<Instant>,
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
            self.permanent = false;
            self.clear(players);
        }
        Ok(self.view())
    }

    fn outlives_members(&self) -> bool {
        self.permanent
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
                CloseReason::ConnectionLost | CloseReason::TimedOut => "lost connection",
                CloseReason::Displaced => "a login elsewhere",
                CloseReason::Kicked | CloseReason::Banned | CloseReason::TokenRevoked => "removal",
                _ => "resignation",
            };
            self.get_up(user, how, players);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.turn_ends
    }

    fn timer(&mut self, players: &mut Players<'_>) {
        self.finish(Some(1 - self.board.turn()), "timeout", players);
    }

    fn summary(&self) -> impl Serialize {
        let state = self.turn_ends.map_or("open", |_| "playing");
        json!({ "name": self.name, "state": state, "players": self.seats.len() })
    }

    async fn ended(self, why: Ending) {
        for result in self.unsaved {
            if let Err(error) = self.app.store.clone().save(result.clone()).await {
                log::error!(
                    "table {} ended ({why:?}) without saving {result:?}: {error}",
                    self.id
                );
            }
        }
    }
}

impl Table {
    pub fn new(app: &App, id: EntityId, name: &str) -> Self {
        Self {
            app: app.clone(),
            id,
            name: name.to_owned(),
            permanent: false,
            seats: Vec::new(),
            board: Board::default(),
            game: String::new(),
            turn_ends: None,
            unsaved: Vec::new(),
        }
    }

    pub fn permanent(mut self) -> Self {
        self.permanent = true;
        self
    }

    fn sit(&mut self, user: &UserId, players: &mut Players<'_>) -> Result<(), HubError> {
        if players.contains(user) || players.len() == 2 {
            return Err(HubError::new("There is no seat for you at that table."));
        }
        players.admit_caller(Event::TableClosed);
        let user = user.clone();
        self.seats.push(Seat {
            user: user.clone(),
            wins: None,
            away: false,
        });
        self.game = format!("{:032x}", rand::random::<u128>());
        self.turn_ends = (players.len() == 2).then(|| Instant::now() + TURN_TIME);
        self.show(players);

        // The table goes on while the database is read, and the answer comes as a step.
        let wins = self.app.store.clone().wins(user.clone());
        players.spawn(wins, move |table: &mut Self, wins, players| {
            table.change_seat(&user, players, |seat| seat.wins = wins.ok());
        });
        Ok(())
    }

    fn play(
        &mut self,
        user: &UserId,
        cell: usize,
        players: &mut Players<'_>,
    ) -> Result<(), HubError> {
        let seat = self.seat_of(user).filter(|_| self.turn_ends.is_some());
        let seat = seat.ok_or_else(|| HubError::new("You are not in a game."))?;
        self.board.play(seat, cell).map_err(HubError::new)?;
        self.turn_ends = Some(Instant::now() + TURN_TIME);
        self.show(players);
        if self.board.has_line(seat) {
            self.finish(Some(seat), "three in a row", players);
        } else if self.board.is_full() {
            self.finish(None, "a full board", players);
        }
        Ok(())
    }

    fn get_up(&mut self, user: &UserId, how: &str, players: &mut Players<'_>) {
        match self.seat_of(user) {
            Some(seat) if self.turn_ends.is_some() => self.finish(Some(1 - seat), how, players),
            Some(_) => self.clear(players),
            None => {}
        }
    }

    /// Saves the result before anyone hears of it, so that a client that asks finds it.
    fn finish(&mut self, winner: Option<usize>, how: &str, players: &mut Players<'_>) {
        self.turn_ends = None;
        let result = GameResult {
            id: self.game.clone(),
            players: [0, 1].map(|seat| self.seats[seat].user.clone()),
            winner: winner.map(|seat| self.seats[seat].user.clone()),
            how: how.to_owned(),
            board: self.board.clone(),
        };
        let saving = self.app.store.clone().save(result.clone());
        players.commit(saving, |table: &mut Self, saved, players| {
            if saved.is_err() {
                table.unsaved.push(result.clone());
            }
            table.app.games_played.inc();
            tell_all(Event::Finished(result), players);
            table.clear(players);
            Ok(None)
        });
    }

    /// Sends everyone away, which ends a table that is not permanent.
    fn clear(&mut self, players: &mut Players<'_>) {
        (self.board, self.turn_ends) = (Board::default(), None);
        for seat in self.seats.drain(..) {
            players.remove(&seat.user);
        }
        let mut stewards = players.on::<Steward>();
        for steward in Vec::from_iter(stewards.users().cloned()) {
            stewards.remove(&steward);
        }
    }

    fn seat_of(&self, user: &UserId) -> Option<usize> {
        self.seats.iter().position(|seat| seat.user == *user)
    }

    fn change_seat(
        &mut self,
        user: &UserId,
        players: &mut Players<'_>,
        change: impl FnOnce(&mut Seat),
    ) {
        if let Some(seat) = self.seat_of(user) {
            change(&mut self.seats[seat]);
            self.show(players);
        }
    }

    fn show(&self, players: &mut Players<'_>) {
        tell_all(Event::Table(self.view()), players);
    }

    fn view(&self) -> View {
        View {
            id: self.id,
            name: self.name.clone(),
            game: self.turn_ends.map(|_| self.game.clone()),
            seats: self.seats.clone(),
            board: self.board.clone(),
            turn: self.turn_ends.map(|_| self.board.turn()),
            seconds_left: self.turn_ends.map(|ends| (ends - Instant::now()).as_secs()),
        }
    }
}

fn tell_all(event: Event, players: &mut Players<'_>) {
    players.send_all(event.clone());
    players.on::<Steward>().send_all(event);
}
