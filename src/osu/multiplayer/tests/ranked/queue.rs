//! The queue's rules, as each player's game sees them.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::Instant;

use super::*;
use crate::encoding::{self, Layout, Protocol};
use crate::osu::multiplayer::matchmaking::{
    queue::{Effect, Entrant, MAX_PLACES, Queue},
    store::SearchRadius,
};

const POOL: i32 = 7;
const RADIUS: SearchRadius = SearchRadius {
    first: 20.0,
    most: 9999.0,
    doubling: 15.0,
    elite: 0.0,
};
const DUEL: Guid = Guid(1);

/// What the game's display shows.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shown {
    Idle,
    Searching,
    Invited,
    Ready,
}
use Shown::*;

struct Lobby {
    queue: Queue,
    now: Instant,
    dice: StdRng,
    shown: BTreeMap<i32, Shown>,
}

fn entrant(mu: f64) -> Entrant {
    Entrant {
        pool: POOL,
        rating: rating(mu),
    }
}

impl Lobby {
    fn new(bans: bool) -> Self {
        let mut queue = Queue::default();
        queue.settings.bans = bans;
        queue.set_pools([(POOL, RADIUS)].into());
        Self {
            queue,
            now: Instant::now(),
            dice: StdRng::seed_from_u64(0),
            shown: BTreeMap::new(),
        }
    }

    /// Users 1 and 2, invited to play each other.
    fn invited() -> Self {
        let mut lobby = Self::new(true);
        PLAYERS
            .into_iter()
            .for_each(|user| lobby.join(user, 1500.0).unwrap());
        assert_eq!(lobby.after(1), [Invited; 2]);
        lobby
    }

    fn join(&mut self, user: i32, mu: f64) -> Result<(), Refusal> {
        self.queue.join(user, entrant(mu), RADIUS, self.now)
    }

    fn challenge(&mut self, user: i32, duel: Guid, target: i32) -> Result<(), Refusal> {
        self.queue
            .challenge(user, entrant(900.0), duel, target, self.now)
    }

    fn open_room(&mut self, players: [i32; 2]) {
        let room = (5, Password::default());
        self.queue.handle_room(players, Some(room));
    }

    fn accept_duel(&mut self, user: i32, mu: f64) -> Result<(), Refusal> {
        self.queue.accept_duel(user, entrant(mu), DUEL, self.now)
    }

    /// Lets seconds pass, and gives what the first `N` users' games show.
    fn after<const N: usize>(&mut self, seconds: u64) -> [Shown; N] {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.queue.pass(self.now, &mut self.dice);
        }
        for effect in self.queue.take_effects() {
            let Effect::Tell(user, event) = effect else {
                continue;
            };
            self.shown.insert(
                user,
                match event {
                    Event::MatchmakingQueueJoined => Searching,
                    Event::MatchmakingQueueLeft => Idle,
                    Event::MatchmakingRoomInvitedWithParams(_) => Invited,
                    Event::MatchmakingRoomReady(..) => Ready,
                    _ => continue,
                },
            );
        }
        std::array::from_fn(|index| self.shown.get(&(index as i32 + 1)).copied().unwrap_or(Idle))
    }
}

#[test]
fn players_meet_once_a_radius_has_grown_enough_and_only_within_a_pool() {
    let mut lobby = Lobby::new(true);
    lobby.join(1, 1500.0).unwrap();
    lobby.join(2, 1580.0).unwrap();
    let elsewhere = Entrant {
        pool: 8,
        ..entrant(1500.0)
    };
    lobby.queue.join(3, elsewhere, RADIUS, lobby.now).unwrap();
    assert_eq!(lobby.after(29), [Searching; 3]);
    assert_eq!(lobby.after(1), [Invited, Invited, Searching]);
    assert_eq!(lobby.queue.waiting(POOL), [1, 2]);
}

#[test]
fn the_last_to_accept_gets_the_pairing_once_and_both_get_the_room() {
    let mut lobby = Lobby::invited();
    let accepted = [3, 1, 1, 2, 2].map(|user| lobby.queue.accept(user, lobby.now).is_some());
    assert_eq!(accepted, [false, false, false, true, false]);
    lobby.open_room([2, 1]);
    assert_eq!(lobby.after(0), [Ready; 2]);
    assert!(lobby.queue.is_empty());
}

#[test]
fn if_no_room_comes_both_are_told_and_neither_is_banned() {
    for is_reported in [true, false] {
        let mut lobby = Lobby::invited();
        PLAYERS
            .into_iter()
            .for_each(|user| _ = lobby.queue.accept(user, lobby.now));
        if is_reported {
            lobby.queue.handle_room(PLAYERS, None);
        }
        assert_eq!(lobby.after(if is_reported { 0 } else { 30 }), [Idle; 2]);
        assert!(lobby.queue.is_empty());
    }
}

#[test]
fn declining_bans_for_a_minute_and_says_so_while_the_other_searches_again() {
    let mut lobby = Lobby::invited();
    lobby.queue.leave(1, lobby.now);
    assert_eq!(lobby.after(20), [Idle, Searching]);
    assert_eq!(lobby.join(1, 1500.0), Err(Refusal::QueueBan(41)));
    lobby.after::<0>(40);
    // The other has waited for a minute by now, so their radius is wide.
    lobby.join(1, 1800.0).unwrap();
    assert_eq!(lobby.after(1), [Invited; 2]);
}

#[test]
fn whoever_has_not_accepted_in_thirty_seconds_is_banned() {
    let mut lobby = Lobby::invited();
    lobby.queue.accept(2, lobby.now);
    assert_eq!(lobby.after(29), [Invited; 2]);
    assert_eq!(lobby.after(1), [Idle, Searching]);

    let mut lobby = Lobby::invited();
    assert_eq!(lobby.after(30), [Idle; 2]);
    assert!(lobby.join(1, 1500.0).is_err() && lobby.join(2, 1500.0).is_err());
}

#[test]
fn a_closed_pool_or_a_failed_server_bans_nobody() {
    let closings: [fn(&mut Lobby); 2] = [|it| it.queue.close(), |it| it.queue.excuse(1)];
    for close in closings {
        let mut lobby = Lobby::invited();
        close(&mut lobby);
        assert_eq!(lobby.after(0), [Idle]);
        assert_eq!(lobby.join(1, 1500.0), Ok(()));
    }
}

#[test]
fn a_forfeit_and_a_recent_opponent_hold_for_ten_minutes_unless_bans_are_off() {
    for (bans, meanwhile) in [
        (true, [Searching, Searching, Idle]),
        (false, [Invited, Invited, Searching]),
    ] {
        let mut lobby = Lobby::new(bans);
        lobby.queue.handle_match(POOL, [2, 1], lobby.now);
        [(1, 1500.0), (2, 1500.0), (3, 100.0)]
            .into_iter()
            .for_each(|(user, mu)| lobby.join(user, mu).unwrap());
        lobby.queue.handle_forfeit(3, lobby.now);
        assert_eq!(lobby.after(1), meanwhile);
        if bans {
            assert_eq!(lobby.after(598), meanwhile);
            assert_eq!(lobby.after(1), [Invited; 2]);
            assert_eq!(lobby.join(3, 100.0), Ok(()));
        }
    }
}

#[test]
fn a_duel_is_for_its_target_alone_and_ignores_ratings_and_bans() {
    let mut lobby = Lobby::new(true);
    lobby.queue.handle_forfeit(1, lobby.now);
    lobby.challenge(1, DUEL, 2).unwrap();
    assert_eq!(lobby.challenge(1, Guid(2), 3), Err(Refusal::TooManyDuels));
    lobby.accept_duel(3, 900.0).unwrap();
    assert_eq!(lobby.after(1), [Searching, Idle, Idle]);
    assert_eq!(lobby.queue.waiting(POOL).len(), 0);

    lobby.accept_duel(2, 2000.0).unwrap();
    assert_eq!(lobby.after(1), [Invited; 2]);
    lobby.queue.leave(2, lobby.now);
    assert_eq!(lobby.after(0), [Idle; 2]);
    assert_eq!(lobby.join(2, 2000.0), Ok(()));
}

#[test]
fn a_challenge_lapses_after_five_minutes() {
    let mut lobby = Lobby::new(true);
    lobby.challenge(1, DUEL, 2).unwrap();
    assert_eq!(lobby.after(299), [Searching]);
    assert_eq!(lobby.after(1), [Idle]);
    assert_eq!(lobby.queue.find_duel(2, DUEL), None);
}

#[test]
fn under_random_calls_invitations_come_in_pairs_and_everything_ends() {
    let mut rooms = 0;
    for seed in 0..100 {
        let (mut lobby, mut dice) = (Lobby::new(true), StdRng::seed_from_u64(seed));
        for _ in 0..300 {
            let (user, other, now) = (
                dice.random_range(1..=8),
                dice.random_range(1..=8),
                lobby.now,
            );
            match dice.random_range(0..12) {
                0..3 => drop(lobby.join(user, dice.random_range(1400.0..1600.0))),
                3 => lobby.queue.leave(user, now),
                4 if user != other => drop(lobby.challenge(user, DUEL, other)),
                5 => lobby.accept_duel(user, 1500.0).unwrap(),
                6 => drop(lobby.after::<0>(dice.random_range(1..10))),
                _ => {
                    if let Some(pairing) = lobby.queue.accept(user, now) {
                        rooms += 1;
                        lobby.open_room(pairing.users());
                    }
                }
            }
            let invited = lobby.after::<8>(0).into_iter().filter(|it| *it == Invited);
            assert_eq!(invited.count() % 2, 0, "seed {seed}");
        }
        let waiting = lobby
            .after::<8>(700)
            .into_iter()
            .filter(|it| matches!(it, Searching | Invited));
        assert!(waiting.count() <= 1, "seed {seed}");
    }
    assert!(rooms > 100, "{rooms} rooms");
}

#[test]
fn a_duel_cannot_be_accepted_until_a_full_queue_has_a_place() {
    let mut lobby = Lobby::new(true);
    lobby.challenge(1, DUEL, 2).unwrap();
    for user in (100..).take(MAX_PLACES - 1) {
        lobby.join(user, 1500.0).unwrap();
    }
    assert_eq!(lobby.accept_duel(2, 900.0), Err(Refusal::MatchmakingFull));
    assert_eq!(lobby.after(0), [Searching, Idle]);

    lobby.queue.leave(100, lobby.now);
    lobby.accept_duel(2, 900.0).unwrap();
    assert_eq!(lobby.after(1), [Invited; 2]);
}

#[test]
fn a_full_queue_refuses_the_next_player_and_can_still_be_saved() {
    let mut lobby = Lobby::new(true);
    let users = (30_000_000..).take(MAX_PLACES);
    for user in users.clone() {
        let entrant = entrant(lobby.dice.random_range(900.0..2100.0));
        lobby.queue.join(user, entrant, RADIUS, lobby.now).unwrap();
    }
    for user in 0..10_000 {
        let players = [user + 20_000_000, 10_000_000];
        lobby.queue.handle_match(POOL, players, lobby.now);
    }
    let refused = lobby.queue.join(1, entrant(1500.0), RADIUS, lobby.now);
    assert_eq!(refused, Err(Refusal::MatchmakingFull));

    lobby.queue.pass(lobby.now, &mut lobby.dice);
    let saved = encoding::to_vec(Protocol::MessagePack, Layout::Named, &lobby.queue).unwrap();
    assert!(
        saved.len() < 800 << 10,
        "{} bytes leave the lobbies too few",
        saved.len()
    );
}
