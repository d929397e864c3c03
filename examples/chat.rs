//! A chat with one channel, in which each user is present once.
//!
//! Run it with `cargo run --example chat -- --dev`.

use std::time::Duration;

use oneseat::{Config, Connection, Hub, HubError, Methods, Server, ServerError, UserId};

const CHANNEL: &str = "everyone";
// A client that falls far behind is cut, so nobody may say more than the others can read.
const MAX_LENGTH: usize = 500;
const PAUSE: Duration = Duration::from_millis(100);

/// What the hub keeps for one connection.
struct Chat {
    user: UserId,
}

/// What clients receive.
#[derive(serde::Serialize)]
enum Event {
    Joined(UserId),
    Left(UserId),
    Said { user: UserId, text: String },
}

impl Hub for Chat {
    const NAME: &str = "ChatHub";
    const PATH: &str = "/chat";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods.add("Say", Self::say);
    }

    async fn connected(me: &Connection<Self>) -> Result<Self, HubError> {
        let user = me.user().clone();
        me.join(CHANNEL).await?;
        // Later arrivals get the first event too. The second is sent when this connection ends.
        me.pin(
            CHANNEL,
            Event::Joined(user.clone()),
            Event::Left(user.clone()),
        )?;
        Ok(Self { user })
    }
}

impl Chat {
    async fn say(&mut self, me: &Connection<Self>, text: String) -> Result<(), HubError> {
        if text.trim().is_empty() {
            return Err(HubError::new("Say something."));
        }
        if text.chars().count() > MAX_LENGTH {
            return Err(HubError::new("Say less."));
        }
        let user = self.user.clone();
        me.clients().to_group(CHANNEL, Event::Said { user, text });
        // Calls run in order, so this holds back the next one.
        tokio::time::sleep(PAUSE).await;
        Ok(())
    }
}

fn main() -> Result<(), ServerError> {
    let config: Config = oneseat::cli::parse();
    Server::new(config).hub::<Chat>(()).run()
}

#[cfg(test)]
mod tests {
    use oneseat::CloseReason;
    use oneseat::encoding::Protocol;
    use oneseat::testing::{Client, TestServer};

    use super::*;

    async fn start() -> TestServer {
        TestServer::start(Server::new(Config::default()).hub::<Chat>(())).await
    }

    async fn expect(client: &mut Client, target: &str, user: &str) {
        assert_eq!(client.expect_event::<[String; 1]>(target).await, [user]);
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_newcomer_sees_who_is_there_and_is_heard_in_either_protocol() {
        let server = start().await;
        let mut red = server.login("red").join("chat").await;
        let blue = server.login("blue").with_protocol(Protocol::MessagePack);
        let mut blue = blue.join("chat").await;

        blue.call_ok("Say", ("hello",)).await;

        for client in [&mut red, &mut blue] {
            expect(client, "Joined", "red").await;
            expect(client, "Joined", "blue").await;
            let said: [String; 2] = client.expect_event("Said").await;
            assert_eq!(said, ["blue", "hello"]);
        }
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn saying_nothing_is_refused() {
        let server = start().await;
        let mut red = server.login("red").join("chat").await;
        red.take_events().await;

        let error = red.call::<()>("Say", (" ",)).await.unwrap_err();

        assert!(error.ends_with("Say something."), "{error}");
        red.expect_no_events().await;
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_flood_does_not_cut_a_listener_who_is_briefly_behind() {
        let server = start().await;
        let mut red = server.login("red").join("chat").await;
        let mut blue = server.login("blue").join("chat").await;

        blue.stop_reading();
        for _ in 0..450 {
            red.send("Say", ("\u{1}".repeat(MAX_LENGTH),));
        }
        server.advance(Duration::from_secs(5)).await;
        blue.resume();

        blue.expect_open().await;
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_second_login_leaves_before_it_joins() {
        let server = start().await;
        let mut desktop = server.login("red").join("chat").await;
        let mut blue = server.login("blue").join("chat").await;
        blue.take_events().await;

        let _laptop = server.login("red").join("chat").await;

        desktop.expect_closed(CloseReason::Displaced).await;
        expect(&mut blue, "Left", "red").await;
        expect(&mut blue, "Joined", "red").await;
        blue.expect_no_events().await;
    }
}
