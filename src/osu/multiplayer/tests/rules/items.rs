//! Adding, editing and removing items.

use super::*;

/// The host's item 1 is current, and member 2 owns item 2.
fn shared_queue() -> Table {
    let mut table = Table::set_up(3, |it| it.queue_mode = QueueMode::AllPlayers);
    assert_eq!(table.call(2, add(item(20))), "#2 added at 65535, #2 at 1");
    table
}

#[test]
fn an_item_is_checked_whether_added_or_edited() {
    let mut table = Table::of(1);
    for (item, refusal) in [
        (
            with(item(99), |it| {
                (it.freestyle, it.allowed_mods) = (true, mods("HD"))
            }),
            "Cannot enqueue freestyle item with mods.",
        ),
        (
            item(99),
            "Attempted to add a beatmap which does not exist online.",
        ),
        (
            with(item(10), |it| it.beatmap_checksum.clear()),
            "Attempted to add a beatmap which has been modified.",
        ),
        (
            with(item(10), |it| it.ruleset_id = 4),
            "Attempted to select an unsupported ruleset.",
        ),
        (
            item(11),
            "Attempted to select an invalid beatmap and ruleset combination.",
        ),
        (
            bulky_item(4096),
            "A playlist item and its mods can take at most 4096 bytes.",
        ),
    ] {
        assert_eq!(table.refusal(1, add(item.clone())), refusal);
        assert_eq!(table.refusal(1, edit(77, item)), refusal);
    }
}

#[test]
fn the_server_decides_what_a_client_may_not() {
    let mut table = shared_queue();
    let claimed = Item {
        owner_id: 3,
        star_rating: 99.0,
        expired: true,
        played_at: Some(Default::default()),
        playlist_order: 9,
        required_mods: mods("hd"),
        ..item(12)
    };
    assert_eq!(table.call(2, edit(2, claimed)), "#2 at 1");
    let stored = Item {
        id: 2,
        owner_id: 2,
        star_rating: 3.0,
        playlist_order: 1,
        required_mods: mods("HD"),
        ..item(12)
    };
    assert_eq!(table.view().playlist[1], stored);
}

#[test]
fn guests_add_three_items_unless_the_queue_is_the_hosts() {
    assert_eq!(Table::of(2).refusal(2, add(item(99))), NOT_HOST);
    let mut table = shared_queue();
    table.call(2, add(item(20)));
    table.call(2, add(item(20)));
    assert_eq!(
        table.refusal(2, add(item(99))),
        "Can't enqueue more than 3 items at once."
    );
    table.skip_item();
    table.skip_item();
    assert_eq!(table.call(2, add(item(20))), "#5 added at 65535, #5 at 2");
}

#[test]
fn an_edit_of_the_current_item_resets_members_first() {
    let mut table = Table::of(1);
    table.call(1, DOWNLOADED);
    table.call(1, ChangeState(Ready));
    assert_eq!(table.call(1, edit(1, item(10))), "1 Idle, #1 at 0");
    assert_eq!(table.call(1, edit(1, item(20))), "1 Unknown, #1 at 0");
}

#[test]
fn only_an_owner_or_the_host_changes_an_item_and_only_before_its_turn() {
    let mut table = shared_queue();
    table.call(1, add(item(30)));
    table.skip_item();
    let mut table = table.loading();
    for (user, id, editing, removing) in [
        (
            1,
            9,
            "Attempted to change an item that doesn't exist.",
            "Item does not exist in the room.",
        ),
        (
            3,
            2,
            "The current item in the room cannot be edited when currently being played.",
            "The current item in the room cannot be removed when currently being played.",
        ),
        (
            2,
            1,
            "Attempted to change an item which is not owned by the user.",
            "Attempted to remove an item which is not owned by the user.",
        ),
        (
            1,
            1,
            "Attempted to change an item which has already been played.",
            "Attempted to remove an item which has already been played.",
        ),
    ] {
        assert_eq!(table.refusal(user, edit(id, item(10))), editing);
        assert_eq!(table.refusal(user, RemoveItem(id)), removing);
    }
    assert_eq!(table.call(1, RemoveItem(3)), "#3 removed");
}

#[test]
fn the_current_item_is_removed_only_once_another_has_taken_over() {
    let mut table = shared_queue();
    assert_eq!(
        table.call(1, RemoveItem(1)),
        "#2 at 0, settings #2, #1 removed"
    );
    assert_eq!(
        table.refusal(1, RemoveItem(2)),
        "The only item in the room cannot be removed."
    );
}
