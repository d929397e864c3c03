//! A single server, on its data folder.

use oneseat::testing::TestServer;
use oneseat::{CloseReason, EntityId};

use super::game::*;
use super::{rooms_on, seated};
use crate::room::{HOLD, Log, ROOM, heard};

async fn started() -> (Log, TestServer) {
    let log = Log::default();
    let server = TestServer::start(release::<FIRST>(&log)).await;
    (log, server)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_game_goes_on_after_a_restart() {
    let (log, server) = started().await;
    let (device, mut player) = seated(&server, "1").await;
    play(&mut player, "a").await;
    ask(&mut player, Command::Commit("b".into())).await;

    let server = server.restart(release::<FIRST>(&log)).await;
    let mut player = device.via(&server).join("game").await;
    assert_eq!(heard(&mut player).await, ["back to a b"]);
    assert_eq!(play(&mut player, "c").await, "a b c");
    ask(&mut player, Command::Win).await;
    pass(1).await;
    assert_eq!(
        log.take(),
        ["stored b", "crashed", "1 away", "ended: Empty"]
    );

    let server = server.restart(release::<FIRST>(&log)).await;
    assert_eq!(rooms_on(&server), 0);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_that_nobody_returns_to_meets_its_deadline_and_ends() {
    let (log, server) = started().await;
    let (_, mut player) = seated(&server, "1").await;
    ask(&mut player, Command::StartClock).await;
    pass(10).await;
    play(&mut player, "a").await;

    let server = server.restart(release::<FIRST>(&log)).await;
    pass(TURN.as_secs() - 11).await;
    assert_eq!(log.take(), ["crashed", "1 away"]);
    pass(2).await;
    assert_eq!(log.take(), ["timeout"]);
    server.advance(HOLD).await;
    assert_eq!(log.take(), ["1 left: ClusterLost", "ended: Empty"]);
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_crash_gives_an_idle_room_half_a_minute_back_at_most() {
    let (log, server) = started().await;
    drop(seated(&server, "1").await);
    pass(HOLD.as_secs() - 10).await;
    log.take();

    let _server = server.restart(release::<FIRST>(&log)).await;
    pass(9).await;
    assert_eq!(log.take(), ["crashed"]);
    pass(31).await;
    assert_eq!(log.take(), ["1 left: ConnectionLost", "ended: Empty"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn another_instance_ends_a_seat_that_was_restored() {
    let (log, server) = started().await;
    let (device, _player) = seated(&server, "1").await;
    let server = server.restart(release::<FIRST>(&log)).await;
    pass(1).await;

    let _laptop = server.login("1").join("game").await;
    pass(1).await;
    assert_eq!(log.take()[2..], ["1 left: Displaced", "ended: Empty"]);
    let mut old = device.via(&server).join("game").await;
    old.expect_closed(CloseReason::Displaced).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn older_state_is_migrated_and_newer_state_is_kept() {
    let (log, server) = started().await;
    let (device, mut player) = seated(&server, "1").await;
    play(&mut player, "a").await;
    let server = server.restart(release::<NEXT>(&log)).await;
    pass(1).await;

    let server = server.restart(release::<FIRST>(&log)).await;
    let mut other = server.login("2").join("game").await;
    let refused = other.call::<String>("Sit", (ROOM,)).await.unwrap_err();
    assert!(
        refused.ends_with("This room cannot be restored."),
        "{refused}"
    );

    let server = server.restart(release::<NEXT>(&log)).await;
    let mut player = device.via(&server).join("game").await;
    assert_eq!(heard(&mut player).await, ["back to a migrated"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_that_panics_after_its_restore_ends() {
    let (log, server) = started().await;
    let _player = seated(&server, "1").await;

    let server = server.restart(release::<BROKEN>(&log)).await;
    server.expect_nothing_left().await;
    assert_eq!(log.take(), ["ended: Panicked"]);
    assert_eq!(rooms_on(&server.restart(release::<FIRST>(&log)).await), 0);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_command_that_makes_the_state_too_large_is_undone() {
    let (log, server) = started().await;
    let (_, mut player) = seated(&server, "1").await;
    play(&mut player, "a").await;
    heard(&mut player).await;

    let huge = Command::Record("x".repeat(1 << 20), 0);
    let refused = server.handle().ask::<Game<FIRST>>(ROOM, huge).await;
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("the limit is 1048576")
    );
    assert_eq!(play(&mut player, "b").await, "a b");
    assert_eq!(heard(&mut player).await, ["b"]);
    assert_eq!(log.take(), ["crashed"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_crash_takes_a_fast_room_back_to_its_checkpoint() {
    let log = Log::default();
    let server = TestServer::start(release::<FAST>(&log)).await;
    let (device, mut player) = seated(&server, "1").await;
    play(&mut player, "a").await;
    server.advance(CHECKPOINT).await;
    play(&mut player, "b").await;

    let server = server.restart(release::<FAST>(&log)).await;
    let mut player = device.via(&server).join("game").await;
    assert_eq!(heard(&mut player).await, ["back to a"]);
    assert_eq!(log.take(), ["crashed", "1 away"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn in_a_rollout_a_match_stays_and_an_empty_room_passes_to_the_new_process() {
    let (log, old) = started().await;
    let (_, mut player) = seated(&old, "1").await;
    let (lobby, make) = (EntityId::named("lobby"), || Game::<FIRST>::new(&log));
    old.handle()
        .ask_or_create(lobby, make, Command::Open)
        .await
        .unwrap();

    let new = old.start_beside(release::<FIRST>(&log)).await;
    old.drain().await;
    // A list does not wait for the next sweep.
    let listed = new.handle().list::<Game<FIRST>>(None, 1).await;
    assert_eq!(listed.entities[0].id, lobby);
    assert_eq!(log.take(), ["draining", "moved"]);
    assert_eq!([rooms_on(&old), rooms_on(&new)], [1, 1]);
    for (server, id, cause) in [(&old, lobby, "Server is"), (&new, ROOM, "a server that is")] {
        let asked = server.handle().ask::<Game<FIRST>>(id, Command::Moves).await;
        let refusal = asked.unwrap_err().to_string();
        assert!(refusal.contains(&format!("{cause} shutting down")));
    }
    assert_eq!(ask(&mut player, Command::Win).await, "won");
    player.close().await;
    assert!(old.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_id_is_not_given_again_after_a_restart() {
    let ((log, mut server), mut ids) = (started().await, Vec::new());
    for _ in 0..2 {
        let make = |id: EntityId| {
            ids.push(id.0);
            Game::<FIRST>::new(&log)
        };
        server.handle().create(make, Command::Moves).await.unwrap();
        pass(1).await;
        server = server.restart(release::<FIRST>(&log)).await;
    }
    assert_eq!(ids, [1, 2]);
}
