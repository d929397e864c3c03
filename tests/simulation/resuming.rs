//! Clients with stateful reconnect, whose links are cut by seed while they talk to each other.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use oneseat::encoding::Protocol;
use oneseat::testing::{Client, TestCluster, TestServer};
use oneseat::{Config, Connection, Hub, HubError, Methods, Server};
use serde::Serialize;

use crate::history::{Record, Time, wait};
use crate::process::on_paused_clock;

const USERS: u64 = 4;
const TALK_ENDS: Time = 40_000;

/// Every call that took effect, as its user and number.
type Said = Arc<Mutex<Vec<(u64, u64)>>>;

struct Talk;

#[derive(Serialize)]
enum Event {
    Said(u64, u64),
}

impl Hub for Talk {
    const NAME: &str = "TalkHub";
    const PATH: &str = "/talk";
    type Shared = Said;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods.add("Say", Self::say);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

impl Talk {
    async fn say(
        &mut self,
        connection: &Connection<Self>,
        user: u64,
        number: u64,
    ) -> Result<(), HubError> {
        wait(number % 3 * 20).await;
        connection.shared().lock().unwrap().push((user, number));
        connection.clients().to_all(Event::Said(user, number));
        Ok(())
    }
}

struct Talker {
    /// The connection that speaks for the user at the end.
    client: Client,
    calls: u64,
    displaced: bool,
}

async fn talk(user: u64, nodes: &[TestServer], dice: &Record) -> Talker {
    let any_node = || &nodes[dice.roll(0..nodes.len() as u64) as usize];
    let protocol = [Protocol::Json, Protocol::MessagePack][user as usize % 2];
    let device = any_node().login(&user.to_string());
    let device = device.with_protocol(protocol).with_stateful_reconnect();
    let (mut client, mut calls) = (device.join("talk").await, 0);
    let mut say = |client: &mut Client| {
        for _ in 0..dice.roll(0..8) {
            client.send("Say", (user, calls));
            calls += 1;
        }
    };

    dice.until(1_000).await;
    while dice.now() < TALK_ENDS {
        say(&mut client);
        dice.pause(1_500).await;
        match dice.roll(0..3) {
            0 => client.cut().await,
            1 => client.freeze(),
            _ => continue,
        }
        say(&mut client);
        dice.pause(5_000).await;
        let rival = match dice.chance(3) {
            true => Some(any_node().login(&user.to_string()).join("talk").await),
            false => None,
        };
        dice.pause(7_000).await;
        device
            .resume(&mut client)
            .await
            .expect("the grace has not ended");

        if let Some(mut rival) = rival {
            while client.next_event().await.target() != "DisconnectRequested" {}
            assert_eq!(
                client.take_events().await.len(),
                0,
                "events after the notice"
            );
            client.close().await;
            rival.expect_open().await;
            return Talker {
                client: rival,
                calls,
                displaced: true,
            };
        }
    }
    Talker {
        client,
        calls,
        displaced: false,
    }
}

/// Gives how many users were displaced.
async fn run(seed: u64) -> usize {
    let (dice, said, cluster) = (Record::new(seed), Said::default(), TestCluster::new());
    let server = || {
        let mut config = Config::default();
        config.transport.stateful_reconnect = true;
        config.limits.max_calls_in_flight = 4.try_into().unwrap();
        Server::new(config).hub::<Talk>(said.clone())
    };
    let nodes = match seed % 2 {
        0 => vec![TestServer::start(server()).await],
        _ => vec![cluster.start(server()).await, cluster.start(server()).await],
    };

    let talkers = join_all((0..USERS).map(|user| talk(user, &nodes, &dice))).await;
    wait(5_000).await;

    let of = |all: &[(u64, u64)], user| -> Vec<u64> {
        all.iter()
            .filter(|it| it.0 == user)
            .map(|it| it.1)
            .collect()
    };
    let (said, mut displaced) = (said.lock().unwrap().clone(), 0);
    for (user, mut talker) in (0..).zip(talkers) {
        let ran = of(&said, user);
        let expected = if talker.displaced {
            ran.len() as u64
        } else {
            talker.calls
        };
        assert_eq!(
            ran,
            Vec::from_iter(0..expected),
            "seed {seed}: the calls of {user}"
        );

        let events = talker.client.take_events().await;
        let heard: Vec<(u64, u64)> = events.iter().map(|it| it.arguments()).collect();
        for speaker in (0..USERS).filter(|_| !talker.displaced) {
            assert_eq!(
                of(&heard, speaker),
                of(&said, speaker),
                "seed {seed}: {user} of {speaker}"
            );
        }
        displaced += usize::from(talker.displaced);
    }

    // The clients were dropped, and are waited for in vain.
    wait(20_000).await;
    for node in &nodes {
        node.expect_nothing_left().await;
    }
    cluster.expect_nothing_left().await;
    displaced
}

#[test]
fn links_that_are_cut_and_resumed_keep_the_promises() {
    let (chosen, mut displaced) = (crate::chosen_seeds(), 0);
    for seed in chosen.clone().unwrap_or(0..12) {
        displaced += on_paused_clock(run(seed));
    }
    assert!(
        displaced > 0 || chosen.is_some(),
        "no run had a login during a cut"
    );
}
