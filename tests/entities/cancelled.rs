//! A connection that ends while its commands are on their way.

use std::time::Duration;

use oneseat::testing::TestServer;
use oneseat::{
    Config, Connection, Entity, EntityId, Hub, HubError, Members, Methods, Server, UserId,
};

struct Lobby;

impl Hub for Lobby {
    const NAME: &str = "LobbyHub";
    const PATH: &str = "/lobby";
    type Shared = ();
    type Event = ();

    fn methods(_: &mut Methods<Self>) {}

    async fn connected(connection: &Connection<Self>) -> Result<Self, HubError> {
        let ask = |joins| connection.ask_or_create(EntityId(1), || Room, joins);
        ask(false).await?;
        connection.cancel_on_disconnect();
        tokio::try_join!(biased; ask(false), ask(true)).map(|_| Self)
    }
}

struct Room;

impl Entity for Room {
    const KIND: &str = "room";
    type Hub = Lobby;
    type Command = bool;
    type Reply = ();

    fn handle(
        &mut self,
        _: &UserId,
        joins: bool,
        members: &mut Members<'_, Lobby>,
    ) -> Result<(), HubError> {
        if joins {
            members.admit_caller(());
            members.commit(
                std::future::pending::<Result<(), _>>(),
                |_: &mut Self, _, _| Ok(None),
            );
        }
        Ok(())
    }

    fn outlives_members(&self) -> bool {
        true
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_answer_to_one_command_does_not_hide_another_from_the_cleanup() {
    let server = TestServer::start(Server::new(Config::default()).hub::<Lobby>(())).await;
    let client = server.login("1").join("lobby").await;
    server.advance(Duration::from_secs(1)).await;
    client.close().await;

    // An empty room ends in a drain, but one with a member who has gone would not.
    server.drain().await;
    server.expect_nothing_left().await;
}
