//! Tables, the room list, the turn timer and results.

use oneseat::actix_web::test::TestRequest;

use super::*;
use crate::players::PAGE_SIZE;
use crate::table::TURN_TIME;
use crate::tasks::{HOUSE_CHECK, HOUSE_TABLE};

alone_and_on_two_nodes![
    a_game_is_played_saved_and_counted,
    a_full_board_is_a_draw,
    bad_moves_and_a_third_player_are_refused,
    a_player_who_does_not_move_loses,
    nobody_hears_a_result_before_it_is_saved,
    the_end_hook_saves_what_the_database_was_too_slow_for,
    the_list_comes_in_pages,
    the_house_table_exists_once_and_outlives_its_players,
    an_operator_opens_and_closes_a_table_under_a_chosen_id,
    a_message_reaches_everyone_but_its_sender,
];

async fn a_game_is_played_saved_and_counted(site: Site) {
    let mut game = site.game().await;

    game.play(&[0, 3, 1, 4, 2]).await;

    for player in [&mut game.red, &mut game.blue] {
        assert_eq!(told_result(player).await.unwrap(), "red by three in a row");
    }
    assert_eq!(site.saved(), ["red by three in a row"]);
    assert!(site.east().metrics().contains("\ntables_games_total 1\n"));
    assert_eq!(table_names(&mut game.blue).await, ["The house table"]);

    // The next table reads the win from the database, and shows it when the answer comes.
    let opened: View = game.red.call("Open", ("Again",)).await.unwrap();
    assert_eq!(opened.seats[0].wins, None);
    assert_eq!(last_view(&mut game.red).await.seats[0].wins, Some(1));
}

async fn a_full_board_is_a_draw(site: Site) {
    site.game().await.play(&[0, 1, 2, 4, 3, 5, 7, 6, 8]).await;
    assert_eq!(site.saved(), ["nobody by a full board"]);
}

async fn bad_moves_and_a_third_player_are_refused(site: Site) {
    let mut game = site.game().await;
    let mut green = enter(&site.west().login("green")).await;
    game.play(&[4]).await;

    expect_refusal(&mut game.red, "Play", (0,), "It is not your turn.").await;
    expect_refusal(&mut game.blue, "Play", (4,), "That cell is not free.").await;
    expect_refusal(&mut game.blue, "Play", (9,), "That cell is not free.").await;
    expect_refusal(&mut game.blue, "Sit", (HOUSE_TABLE,), "at a table already.").await;
    expect_refusal(
        &mut green,
        "Sit",
        (game.table.id,),
        "no seat for you at that table.",
    )
    .await;
    expect_refusal(&mut green, "Play", (0,), "You are not at a table.").await;
}

async fn a_player_who_does_not_move_loses(site: Site) {
    let mut game = site.game().await;
    site.wait(TURN_TIME - seconds(1)).await;
    game.play(&[4]).await;

    site.wait(TURN_TIME - seconds(1)).await;
    assert_eq!(told_result(&mut game.blue).await, None);
    site.wait(seconds(2)).await;
    assert_eq!(told_result(&mut game.blue).await.unwrap(), "red by timeout");
}

async fn nobody_hears_a_result_before_it_is_saved(site: Site) {
    let mut game = site.game().await;
    game.play(&[0, 3, 1, 4]).await;
    game.blue.take_events().await;
    let stalled = site.store.0.lock().await;

    let last_move = game.red.start_call("Play", (2,));
    site.wait(seconds(2)).await;
    game.blue.expect_no_events().await;

    drop(stalled);
    assert_eq!(game.red.finish_call(last_move).await, Ok(()));
    assert_eq!(site.saved(), ["red by three in a row"]);
    assert!(told_result(&mut game.blue).await.is_some());
}

async fn the_end_hook_saves_what_the_database_was_too_slow_for(site: Site) {
    let mut game = site.game().await;
    let stalled = site.store.0.lock().await;
    game.red.call_ok("Leave", ()).await;
    assert_eq!(
        told_result(&mut game.blue).await.unwrap(),
        "blue by resignation"
    );

    site.east().drain().await;
    site.wait(seconds(60)).await;
    assert!(!site.east().has_exited().await);
    assert!(site.saved().is_empty());

    drop(stalled);
    site.wait(seconds(2)).await;
    assert!(site.east().has_exited().await);
    assert_eq!(site.saved(), ["blue by resignation"]);
}

async fn the_list_comes_in_pages(site: Site) {
    let mut hosts = Vec::new();
    for (number, node) in (0..2 * PAGE_SIZE).zip(site.nodes.iter().cycle()) {
        let mut host = enter(&node.login(&format!("host {number}"))).await;
        host.call_ok("Open", (format!("Table {number}"),)).await;
        hosts.push(host);
    }

    let (mut ids, mut sizes, mut after) = (Vec::new(), Vec::new(), Value::Null);
    while sizes.is_empty() || !after.is_null() {
        let page: Value = hosts[0].call("List", (after,)).await.unwrap();
        let tables = page["entities"].as_array().unwrap();
        ids.extend(tables.iter().map(|table| table["id"].as_u64().unwrap()));
        sizes.push(tables.len());
        after = page["next"].clone();
    }

    assert_eq!(sizes, [PAGE_SIZE, PAGE_SIZE, 1]);
    assert!(ids.is_sorted_by(|one, next| one < next), "{ids:?}");
}

async fn the_house_table_exists_once_and_outlives_its_players(site: Site) {
    let mut red = enter(&site.east().login("red")).await;
    let mut blue = enter(&site.west().login("blue")).await;
    red.call_ok("Sit", (HOUSE_TABLE,)).await;
    let table: View = blue.call("Sit", (HOUSE_TABLE,)).await.unwrap();
    assert_eq!(table.seats.len(), 2);

    blue.call_ok("Leave", ()).await;

    assert_eq!(table_names(&mut red).await, ["The house table"]);
    let table: View = blue.call("Sit", (HOUSE_TABLE,)).await.unwrap();
    assert_eq!(table.seats.len(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_game_goes_on_when_its_node_dies() {
    let site = Site::start(2, |_| {}).await;
    let mut game = site.game().await;
    game.play(&[4]).await;

    site.cluster.kill(site.east()).await;
    game.blue.call_ok("Play", (0,)).await;
    let mut red = game.red_device.via(site.west()).join("play").await;
    site.wait(HOUSE_CHECK).await;

    let board = last_view(&mut red).await.board;
    assert_eq!((board.0[4], board.0[0]), (Some(0), Some(1)));
    assert_eq!(
        table_names(&mut red).await,
        ["Red's table", "The house table"]
    );
}

async fn an_operator_opens_and_closes_a_table_under_a_chosen_id(site: Site) {
    let open = || TestRequest::put().uri("/tables/final");
    let close = || TestRequest::delete().uri("/tables/final");
    let table: View = site.east().admin_request(open()).await.json();
    let mut red = enter(&site.west().login("red")).await;
    red.call_ok("Sit", (table.id,)).await;
    let again: View = site.west().admin_request(open()).await.json();
    assert_eq!((again.id, again.seats.len()), (table.id, 1));

    assert_eq!(site.west().admin_request(close()).await.status, 200);

    assert!(matches!(
        events(&mut red).await.last(),
        Some(Event::TableClosed)
    ));
    assert_eq!(site.west().admin_request(close()).await.status, 404);
    expect_refusal(&mut red, "Sit", (table.id,), "That table has closed.").await;
}

async fn a_message_reaches_everyone_but_its_sender(site: Site) {
    let mut game = site.game().await;

    game.red.call_ok("Say", ("Good luck",)).await;

    assert_eq!(
        game.blue.expect_event::<[String; 2]>("Said").await,
        ["red", "Good luck"]
    );
    game.red.expect_no_events().await;
}
