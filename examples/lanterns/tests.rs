//! The game on a paused clock.

use std::time::Duration;

use oneseat::testing::{TestServer, Views};
use oneseat::{Config, Typescript};

use crate::cave::{Cave, Sight};
use crate::{Lanterns, server};

#[test]
fn the_pages_types_are_current() {
    let types = Typescript::default().hub::<Lanterns>().view(Cave::sight);
    types.check(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/examples/lanterns/page/hubs.d.ts"
    ));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_sees_by_their_lantern_and_a_spectator_sees_everything() {
    let server = TestServer::start(server(Config::default())).await;
    let mut player = server.login("red").join("lanterns").await;
    let mut spectator = server.login("blue").join("lanterns").await;
    player.call_ok("Play", ()).await;
    server.advance(Duration::from_secs(4)).await;
    spectator.call_ok("Watch", ()).await;
    let cave = server
        .handle()
        .seat_of::<Cave>(&"red".into())
        .await
        .unwrap();

    let [mut own, mut all] = [(); 2].map(|()| Views::default());
    for _ in 0..10 {
        player.call_ok("Steer", (cave, -1, -1)).await;
        server.advance(Duration::from_secs(1)).await;
    }
    own.follow(&mut player).await;
    all.follow(&mut spectator).await;
    let [seen, whole] = [&own, &all].map(|views| views.get::<Sight>(cave).unwrap());
    assert_eq!(seen.miners[&"red".into()], [0, 0]);
    assert_eq!((whole.gems.len(), whole.miners.len()), (24, 4));
    assert!(seen.gems.values().all(|[x, y]| x * x + y * y < 210 * 210));

    server.advance(Duration::from_secs(55)).await;
    own.follow(&mut player).await;
    assert!(own.get::<Sight>(cave).is_none());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_whose_cave_cannot_start_is_told() {
    let server = TestServer::start(server(Config::default())).await;
    let mut player = server.login("red").join("lanterns").await;
    player.call_ok("Play", ()).await;
    server.drain().await;
    server.advance(Duration::from_secs(4)).await;
    let events = player.take_events().await;
    assert!(events.iter().any(|event| event.target() == "Lost"));
}
