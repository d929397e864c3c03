//! Streams in both directions, in both protocols.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use oneseat::encoding::Protocol;
use oneseat::testing::{Client, PendingCall, TestServer};
use oneseat::{
    Call, CloseReason, Completion, Config, Connection, Download, Hub, HubError, Methods, Server,
    Upload,
};
use serde_json::Value;
use tokio::time::sleep;

const PROTOCOLS: [Protocol; 2] = [Protocol::Json, Protocol::MessagePack];
const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Counts {
    items: AtomicUsize,
    /// Each running `Count` holds a clone.
    running: Arc<()>,
    running_at_cleanup: AtomicUsize,
}

struct Streamer;

impl Hub for Streamer {
    const NAME: &'static str = "Streamer";
    const PATH: &'static str = "/s";
    type Shared = Arc<Counts>;
    type Event = ();

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add_stream("Count", count)
            .add_stream("Forbidden", count)
            .add_stream("Sum", sum)
            .add_stream("Divide", divide)
            .add_stream("DivideAsWork", divide_as_work)
            .add_stream("Wait", wait)
            .add("Sleep", Self::sleep)
            .add("Grant", Self::grant);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }

    async fn filter(
        &mut self,
        _: &Connection<Self>,
        call: Call<'_, Self>,
    ) -> Result<Completion, HubError> {
        sleep(Duration::from_millis(1)).await;
        match call.method() {
            "Forbidden" => Err(HubError::new("No.")),
            _ => call.run(self).await,
        }
    }

    async fn disconnected(self, me: &Connection<Self>, _: CloseReason) {
        let running = Arc::strong_count(&me.shared().running) - 1;
        me.shared().running_at_cleanup.store(running, Relaxed);
    }
}

impl Streamer {
    async fn sleep(&mut self, _: &Connection<Self>, seconds: u32) -> Result<(), HubError> {
        sleep(SECOND * seconds).await;
        Ok(())
    }

    async fn grant(&mut self, me: &Connection<Self>) -> Result<(), HubError> {
        sleep(SECOND * 5).await;
        me.shared().items.fetch_add(1, Relaxed);
        Ok(())
    }
}

async fn wait(me: &Connection<Streamer>, seconds: u32) -> Result<(), HubError> {
    sleep(SECOND).await;
    me.cancel_on_disconnect();
    sleep(SECOND * seconds).await;
    me.shared().items.fetch_add(100, Relaxed);
    Ok(())
}

/// Sends `count` numbers, each padded to `width`.
async fn count(
    me: &Connection<Streamer>,
    count: u32,
    width: usize,
    items: Download<str>,
) -> Result<(), HubError> {
    let _running = me.shared().running.clone();
    for number in 0..count {
        let number = number.to_string();
        items
            .send(&(" ".repeat(width.saturating_sub(number.len())) + &number))
            .await?;
        me.shared().items.fetch_add(1, Relaxed);
    }
    Ok(())
}

async fn sum(
    me: &Connection<Streamer>,
    mut items: Upload<String>,
    pause: u64,
) -> Result<u64, HubError> {
    let mut sum = 0;
    while let Some(item) = items.next().await? {
        sum += item.trim().parse::<u64>().map_err(HubError::internal)?;
        me.shared().items.fetch_add(1, Relaxed);
        sleep(Duration::from_millis(pause)).await;
    }
    Ok(sum)
}

async fn divide(
    _: &Connection<Streamer>,
    mut divisors: Upload<u32>,
    quotients: Download<u32>,
) -> Result<(), HubError> {
    while let Some(divisor) = divisors.next().await? {
        quotients.send(&(60 / divisor)).await?;
    }
    Ok(())
}

async fn divide_as_work(
    me: &Connection<Streamer>,
    divisors: Upload<u32>,
    quotients: Download<u32>,
) -> Result<(), HubError> {
    let _work = me.begin_work(None).await?;
    divide(me, divisors, quotients).await
}

async fn start(protocol: Protocol) -> (TestServer, Client, Arc<Counts>) {
    let counts = Arc::new(Counts::default());
    let server =
        TestServer::start(Server::new(Config::default()).hub::<Streamer>(counts.clone())).await;
    let client = server.login("13").with_protocol(protocol).join("s").await;
    (server, client, counts)
}

/// Reads a `Count` to its end, which must have no gap. Gives the number of items, and how it ended.
async fn read(client: &mut Client, call: &PendingCall) -> (usize, Result<(), String>) {
    for number in 0.. {
        match client.next_item::<String>(call).await {
            Ok(Some(item)) => assert_eq!(item.trim(), number.to_string()),
            end => return (number, end.map(drop)),
        }
    }
    unreachable!()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, String>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn streams_run_in_both_directions_beside_calls() {
    for protocol in PROTOCOLS {
        let (server, mut client, _) = start(protocol).await;
        let (total, quotients) = (
            client.start_upload("Sum", (0,)),
            client.start_duplex("divide", ()),
        );
        client.send_item(&total, "2");
        client.send_item(&quotients, 4);
        assert_eq!(client.next_item(&quotients).await, Ok(Some(15)));

        client.call_ok("Sleep", (1,)).await;
        let numbers = client.start_download("Count", (3, 0));
        assert_eq!(read(&mut client, &numbers).await, (3, Ok(())));

        client.send_item(&total, "3");
        client.end_upload(&total, Ok(()));
        client.end_upload(&quotients, Ok(()));
        assert_eq!(client.finish_call(total).await, Ok(5));
        assert_eq!(client.next_item::<u32>(&quotients).await, Ok(None));
        assert!(server.metrics().contains(r#"method="Sum",outcome="ok"} 1"#));
        client.close().await;
        server.expect_nothing_left().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_download_waits_for_a_reader_who_is_behind() {
    let (server, mut client, counts) = start(Protocol::MessagePack).await;
    client.stop_reading();
    let numbers = client.start_download("Count", (5000, 1000));
    server.advance(SECOND * 60).await;
    assert!(
        (1..500).contains(&counts.items.load(Relaxed)),
        "{:?}",
        counts.items
    );

    client.resume();
    assert_eq!(read(&mut client, &numbers).await, (5000, Ok(())));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_long_download_starves_neither_calls_nor_other_downloads() {
    let (server, mut client, counts) = start(Protocol::Json).await;
    client.stop_reading();
    let _long = client.start_download("Count", (20_000, 1000));
    let short = client.start_download("Count", (300, 1000));
    let call = client.start_call("Sleep", (0,));
    server.advance(SECOND).await;
    client.resume();

    assert_eq!(client.finish_call(call).await, Ok(()));
    assert_eq!(read(&mut client, &short).await, (300, Ok(())));
    assert!(counts.items.load(Relaxed) < 10_000, "{:?}", counts.items);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_upload_is_read_no_faster_than_its_method_takes_it() {
    let (server, mut client, counts) = start(Protocol::Json).await;
    let total = client.start_upload("Sum", (10,));
    for _ in 0..300 {
        client.send_item(&total, format!("{:>10000}", 1));
    }
    let behind = client.start_call("Sleep", (0,));
    client.end_upload(&total, Ok(()));

    assert_eq!(client.finish_call(behind).await, Ok(()));
    assert!(
        (240..300).contains(&counts.items.load(Relaxed)),
        "{:?}",
        counts.items
    );
    assert_eq!(client.finish_call(total).await, Ok(300));
    drop(server);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn items_and_cancellations_pass_a_full_queue_of_calls() {
    for protocol in PROTOCOLS {
        let (server, mut client, _) = start(protocol).await;
        let quotients = client.start_duplex("Divide", ());
        server.advance(SECOND).await;
        (0..100).for_each(|_| client.send("Sleep", (3600,)));

        client.send_item(&quotients, 6);
        assert_eq!(client.next_item(&quotients).await, Ok(Some(10)));
        client.cancel(&quotients);
        assert_eq!(client.next_item::<u32>(&quotients).await, Ok(None));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn what_is_sent_before_its_call_has_started_is_kept() {
    for protocol in PROTOCOLS {
        let (_server, mut client, _) = start(protocol).await;
        client.send("Sleep", (2,));
        let (total, numbers) = (
            client.start_upload("Sum", (0,)),
            client.start_download("Count", (9, 0)),
        );
        client.send_item(&total, "7");
        client.end_upload(&total, Ok(()));
        client.cancel(&numbers);

        assert_eq!(client.finish_call(total).await, Ok(7));
        assert_eq!(read(&mut client, &numbers).await, (0, Ok(())));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn items_that_no_method_takes_hold_nothing_up() {
    let (_server, mut client, _) = start(Protocol::Json).await;
    for method in ["Sum", "Missing", "Sleep"] {
        let refused = client.start_upload(method, (0,));
        (0..200).for_each(|_| client.send_item(&refused, "x".repeat(10_000)));
        client.finish_call::<Value>(refused).await.unwrap_err();
        client.call_ok("Sleep", (0,)).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_upload_that_was_sent_whole_outlasts_its_clients_goodbye() {
    let (server, mut client, counts) = start(Protocol::Json).await;
    let total = client.start_upload("Sum", (100,));
    (0..5).for_each(|_| client.send_item(&total, "1"));
    client.end_upload(&total, Ok(()));
    client.close().await;
    server.advance(SECOND).await;
    assert_eq!(counts.items.load(Relaxed), 5);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_method_finishes_with_what_was_uploaded_before_its_successor() {
    for is_whole in [true, false] {
        let (server, mut client, counts) = start(Protocol::Json).await;
        let total = client.start_upload("Sum", (500,));
        (0..5).for_each(|_| client.send_item(&total, "1"));
        if is_whole {
            client.end_upload(&total, Ok(()));
        }
        server.advance(SECOND).await;

        let _laptop = server.login("13").join("s").await;

        assert_eq!(counts.items.load(Relaxed), 5);
        let total = client.finish_call::<u64>(total).await;
        assert_eq!(total.ok(), is_whole.then_some(5));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_mistake_fails_its_own_stream_with_its_cause() {
    for protocol in PROTOCOLS {
        let (_server, mut client, _) = start(protocol).await;
        assert_fails(
            client.call::<()>("Count", (1, 0)).await,
            "streaming 'Count' method with a non-streaming",
        );
        assert_fails(
            client.call::<()>("Sum", (0,)).await,
            "sent 0 stream(s), Hub method expects 1",
        );
        for (method, arguments, cause) in [
            (
                "Sum",
                vec![0],
                "non-streaming 'Sum' method with a streaming",
            ),
            ("Count", vec![1], "Failed to invoke 'Count'"),
            ("Count", vec![1, 0, 0], "Failed to invoke 'Count'"),
            ("Count", vec![1, 600_000], "error occurred invoking 'Count'"),
            ("Forbidden", vec![1, 0], "HubException: No."),
        ] {
            let call = client.start_download(method, arguments);
            assert_fails(client.next_item::<Value>(&call).await, cause);
        }

        let (mistyped, failed) = (
            client.start_upload("Sum", (0,)),
            client.start_upload("Sum", (0,)),
        );
        client.send_item(&mistyped, true);
        client.end_upload(&failed, Err("the disk is gone"));
        assert_fails(
            client.finish_call::<u64>(mistyped).await,
            "item cannot be read",
        );
        assert_fails(client.finish_call::<u64>(failed).await, "the disk is gone");
        client.expect_open().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn streams_are_limited_in_number_and_cannot_share_an_id() {
    let (_server, mut client, _) = start(Protocol::Json).await;
    let first = client.start_duplex("Divide", ());
    client.send_bytes(
        b"{\"type\":4,\"invocationId\":\"1\",\"target\":\"Count\",\"arguments\":[1,0]}\x1e",
    );
    assert_fails(client.next_item::<u32>(&first).await, "id is in use");

    let _others: Vec<_> = (1..16).map(|_| client.start_upload("Sum", (0,))).collect();
    let surplus = client.start_download("Count", (1, 0));
    assert_fails(read(&mut client, &surplus).await.1, "the limit is 16");

    client.cancel(&first);
    let next = client.start_download("Count", (1, 0));
    assert_eq!(read(&mut client, &next).await, (1, Ok(())));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn streams_end_before_a_retired_connection_is_cleaned_up() {
    let (server, mut desktop, counts) = start(Protocol::Json).await;
    desktop.stop_reading();
    let numbers = desktop.start_download("Count", (u32::MAX, 1000));
    server.advance(SECOND).await;
    counts.running_at_cleanup.store(usize::MAX, Relaxed);

    let _laptop = server.login("13").join("s").await;

    assert_eq!(counts.running_at_cleanup.load(Relaxed), 0);
    desktop.resume();
    assert_fails(read(&mut desktop, &numbers).await.1, "State is not valid");
    desktop.expect_closed(CloseReason::Displaced).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stream_goes_on_through_a_drain_only_if_it_holds_work() {
    let (server, mut working, _) = start(Protocol::Json).await;
    let mut idle = server.login("14").join("s").await;
    let kept = working.start_duplex("DivideAsWork", ());
    let ended = idle.start_duplex("Divide", ());
    server.advance(SECOND).await;
    server.drain().await;

    idle.expect_closed(CloseReason::ShuttingDown).await;
    assert!(idle.next_item::<u32>(&ended).await.is_err());

    server.advance(SECOND * 600).await;
    working.send_item(&kept, 4);
    assert_eq!(working.next_item(&kept).await, Ok(Some(15)));
    assert!(!server.has_exited().await);

    working.end_upload(&kept, Ok(()));
    assert_eq!(working.next_item::<u32>(&kept).await, Ok(None));
    working.expect_closed(CloseReason::ShuttingDown).await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stream_that_asks_to_be_cancelled_is_and_the_call_beside_it_is_not() {
    let (server, mut client, counts) = start(Protocol::Json).await;
    client.send("Wait", (10,));
    client.send("Grant", ());
    server.advance(SECOND * 2).await;
    server.kick("13").await;
    server.advance(SECOND * 20).await;
    assert_eq!(counts.items.load(Relaxed), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_panic_in_a_stream_ends_its_connection() {
    let (server, mut client, _) = start(Protocol::Json).await;
    let quotients = client.start_duplex("Divide", ());
    client.send_item(&quotients, 0);
    client.expect_closed(CloseReason::HubFailed).await;
    drop(client);
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn streams_lose_and_repeat_nothing_in_a_cut() {
    let mut config = Config::default();
    config.transport.stateful_reconnect = true;
    let server = TestServer::start(Server::new(config).hub::<Streamer>(Arc::default())).await;
    let device = server.login("13").with_stateful_reconnect();
    let mut client = device.join("s").await;
    let (numbers, total) = (
        client.start_download("Count", (3000, 1000)),
        client.start_upload("Sum", (0,)),
    );
    client.send_item(&total, "1");
    client.call_ok("Sleep", (0,)).await;

    client.cut().await;
    client.send_item(&total, "2");
    client.end_upload(&total, Ok(()));
    server.advance(SECOND * 5).await;
    device.resume(&mut client).await.unwrap();

    assert_eq!(read(&mut client, &numbers).await, (3000, Ok(())));
    assert_eq!(client.finish_call(total).await, Ok(3));
}
