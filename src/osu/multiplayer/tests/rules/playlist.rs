//! The order of the queue, and the bounds on a room's size.

use super::*;
use crate::osu::pacing::wire_size;

fn queue(table: &Table) -> Vec<i64> {
    let mut items = table.view().playlist;
    items.retain(|item| !item.expired);
    items.sort_by_key(|item| item.playlist_order);
    items.iter().map(|item| item.id).collect()
}

#[test]
fn owners_take_turns_in_round_robin() {
    let mut table = Table::set_up(3, |it| it.queue_mode = QueueMode::AllPlayers);
    for owner in [1, 1, 2, 2, 3] {
        table.call(owner, add(item(10)));
    }
    assert_eq!(
        table.change(|it| it.queue_mode = QueueMode::AllPlayersRoundRobin),
        "#4 at 1, #6 at 2, #2 at 3, #3 at 5, settings #1"
    );
    assert_eq!(queue(&table), [1, 4, 6, 2, 5, 3]);
    table.skip_item();
    assert_eq!(queue(&table), [4, 6, 2, 5, 3]);

    table.call(3, ChangeState(Ready));
    assert_eq!(
        table.change(|it| it.queue_mode = QueueMode::HostOnly),
        "#2 at 0, #3 at 1, 3 Idle, #4 at 2, #6 at 4, settings #2, settings #2"
    );
}

#[test]
fn the_last_played_item_stays_current_until_there_is_another() {
    let mut table = Table::set_up(1, |it| it.queue_mode = QueueMode::AllPlayers);
    table.skip_item();
    let room = table.view();
    assert_eq!(room.settings.playlist_item_id, 1);
    assert!(room.playlist[0].played_at.is_some());
    table.call(1, DOWNLOADED);
    assert_eq!(
        table.call(1, add(item(20))),
        "#2 added at 65535, #2 at 0, 1 Unknown, settings #2"
    );
}

#[test]
fn a_host_only_room_repeats_its_last_item() {
    let mut table = Table::of(2);
    let first = table.view().playlist.remove(0);
    table.call(1, TransferHost(2));
    table.call(2, count_down(seconds(1)));
    table.wait(seconds(1));
    assert_eq!(table.view().playlist[1], Item { id: 2, ..first });
}

#[test]
fn an_item_added_during_play_gets_its_place_afterwards() {
    let mut table = Table::of(1).playing();
    assert_eq!(table.call(1, add(item(20))), "#2 added at 65535");
    assert!(
        table
            .call(1, AbortGameplay)
            .ends_with("#1 played, #2 at 0, settings #2")
    );
}

#[test]
fn the_oldest_played_items_are_forgotten() {
    let mut table = Table::of(1);
    table.call(1, edit(1, bulky_item(3700)));
    for _ in 0..16 {
        assert!(!table.skip_item().contains("removed"));
    }
    assert!(table.skip_item().ends_with("settings #18, #1 removed"));
    assert_eq!(table.view().playlist.len(), 17);
}

#[test]
fn the_fullest_room_is_far_smaller_than_an_outbound_queue() {
    let bulky = with(bulky_item(3700), |it| it.freestyle = true);
    let mut table = Table::open(settings(), vec![bulky.clone()]).unwrap();
    for _ in 0..20 {
        table.skip_item();
    }
    let Table { room, now, .. } = &mut table;
    let mut refusal = |user, command| {
        let input = Input::Command(user, command);
        room.run(input, at(*now, 0), StoreAnswer::NotAsked).err()
    };
    let full = (0..50).find_map(|_| refusal(1, add(bulky.clone())));
    assert_eq!(full, Some(Refusal::QueueFull));
    for user in 2..=128 {
        assert_eq!(refusal(user, join("")), None);
        assert_eq!(refusal(user, ChangeMods(bulky_mod("HD", 980))), None);
    }
    assert_eq!(refusal(129, join("")), Some(Refusal::RoomFull));

    let size = wire_size(&table.view());
    assert!(size < 384 * 1024, "{size}");
}
