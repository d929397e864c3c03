//! Long random runs in one room. [`Table`] compares every member's copy after each step.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::osu::multiplayer::tests::moves::{USERS, any_command};

fn assert_sound(table: &Table) {
    let room = table.view();
    let ids: BTreeSet<_> = room.users.iter().map(|user| user.user_id).collect();
    let (MatchRoomState::TeamVersus(seating) | MatchRoomState::Standard(seating)) =
        room.match_state.0.unwrap()
    else {
        panic!("a standard room has seats")
    };
    let limit = room.settings.max_participants.map(usize::from);
    assert_eq!(seating.slots.as_ref().map(Vec::len), limit);
    if let Some(slots) = seating.slots {
        let mut seated: Vec<_> = slots.into_iter().flatten().collect();
        seated.sort_unstable();
        assert!(seated.iter().eq(&ids), "each member has one slot");
    }

    let is_open = room.state == RoomState::Open;
    assert_eq!(is_open, room.users.iter().all(|it| !it.state.is_in_game()));
    assert!(
        is_open || table.room.next_deadline().is_some(),
        "play has an end"
    );
    if is_open {
        let queue = room.playlist.iter().filter(|item| !item.expired);
        let mut turns: Vec<_> = queue.map(|item| (item.playlist_order, item.id)).collect();
        turns.sort_unstable();
        assert!(turns.iter().zip(0..).all(|(turn, order)| turn.0 == order));
        assert!(
            turns
                .first()
                .is_none_or(|first| first.1 == room.settings.playlist_item_id)
        );
    }
}

#[test]
fn members_who_only_apply_events_always_hold_the_servers_room() {
    let mut results = 0;
    for seed in 0..20 {
        println!("seed {seed}");
        let mut rng = StdRng::seed_from_u64(seed);
        let mut table = Table::of(3);
        for _ in 0..400 {
            let story = if rng.random_ratio(1, 15) {
                table.wait(seconds(1 << rng.random_range(0..10)))
            } else {
                let user = rng.random_range(USERS);
                let command = any_command(&mut rng, &table.view(), user);
                table.attempt(user, command).unwrap_or_default()
            };
            results += story.matches("ResultsReady").count();
            if table.views.is_empty() {
                break;
            }
            assert_sound(&table);
        }
    }
    assert!(
        results >= 10,
        "only {results} matches were played to the end"
    );
}
