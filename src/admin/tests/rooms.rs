//! What operators are shown of saved rooms.

use std::time::Duration;

use super::{Game, game, ok};
use crate::testing::TestServer;
use crate::{Entity, EntityId, HubError, Members, SavedEntity, UserId};

/// A room that stays for good, in release `V` of a game.
struct Hall<const V: u32>(u8);

impl<const V: u32> Entity for Hall<V> {
    const KIND: &str = "hall";
    type Hub = Game<0>;
    type Command = ();
    type Reply = ();

    fn handle(&mut self, _: &UserId, (): (), _: &mut Members<'_, Game<0>>) -> Result<(), HubError> {
        Ok(())
    }

    fn handle_server(&mut self, (): (), _: &mut Members<'_, Game<0>>) -> Result<(), HubError> {
        Ok(())
    }

    fn outlives_members(&self) -> bool {
        true
    }
}

impl<const V: u32> SavedEntity for Hall<V> {
    type State = u8;
    const VERSION: u32 = V;

    fn state(&self) -> &u8 {
        &self.0
    }

    fn restore(state: u8, (): &()) -> Self {
        Self(state)
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_shows_when_it_was_saved_and_moved_or_why_it_cannot_be_read() {
    let server = TestServer::start(game().saved::<Hall<2>>()).await;
    let made = server
        .handle()
        .ask_or_create(EntityId(7), || Hall::<2>(0), ());
    made.await.unwrap();
    let room = ok(&server, "GET /rooms/7").await;
    assert!(
        room["saved_at"].is_string() && room["moved_at"].is_null(),
        "{room}"
    );

    let server = server.restart(game().saved::<Hall<2>>()).await;
    server.advance(Duration::from_secs(10)).await;
    let room = ok(&server, "GET /rooms/7").await;
    assert!(room["moved_at"].is_string(), "{room}");
    assert_eq!(room["node"], ok(&server, "GET /status").await["node"]);

    let server = server.restart(game().saved::<Hall<1>>()).await;
    server.advance(Duration::from_secs(10)).await;
    let page = ok(&server, "GET /rooms?search=unreadable").await;
    assert_eq!(page["items"][0]["id"], 7);
    assert!(page["items"][0]["unreadable"].is_string(), "{page}");
}
