//! Sending events through `POST /publish`.

use serde_json::{Value, json};

use super::{Reply, request, send, start, start_two};
use crate::encoding::Protocol;
use crate::testing::{Client, TestServer};

async fn publish(server: &TestServer, body: impl ToString) -> Reply {
    let request = request("POST /publish").set_payload(body.to_string());
    send(&server.node, request).await
}

async fn received(client: &mut Client) -> Vec<String> {
    let events = client.take_events().await;
    events.iter().map(|it| it.target().to_owned()).collect()
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn events_reach_their_audience_on_every_node_in_order() {
    let (_cluster, east, west) = start_two().await;
    let mut near = east.login("13").join("a").await;
    let mut far = west.login("14").join("a").await;
    let mut other_hub = west.login("15").join("b").await;
    far.call_ok("Join", ["red"]).await;

    let entries = json!([
        { "hub": "a", "user": 13, "target": "One" },
        { "hub": "AHub", "all": true, "target": "Two", "arguments": null },
        { "hub": "/A", "group": "red", "user": null, "all": false, "target": "Three" },
        { "hub": "a", "user": "14", "target": "Four" },
        { "hub": "a", "user": "15", "target": "ToNobody" },
    ]);
    let answer = publish(&east, format!("\u{feff} {entries:#}\r\n")).await;
    assert_eq!(answer.ok(), json!({ "published": 5 }));
    assert_eq!(received(&mut near).await, ["One", "Two"]);
    assert_eq!(received(&mut far).await, ["Two", "Three", "Four"]);
    other_hub.expect_no_events().await;
    assert_eq!(publish(&east, "[]").await.ok()["published"], 0);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn arguments_arrive_alike_in_both_protocols() {
    let server = start().await;
    let arguments = json!(["h\u{1e}at", -3, 0.5, u64::MAX, null, { "sizes": [1, true] }]);
    for protocol in [Protocol::Json, Protocol::MessagePack] {
        let mut client = server.login("13").with_protocol(protocol).join("a").await;
        let entry = json!({ "hub": "a", "user": "13", "target": "Got", "arguments": arguments });
        publish(&server, entry).await.ok();
        assert_eq!(client.expect_event::<Value>("Got").await, arguments);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_bad_or_oversized_entry_stops_the_whole_request() {
    let server = start().await;
    let mut client = server.login("13").join("a").await;
    let good = r#"{"hub":"a","all":true,"target":"Good"}"#;
    let with = |fields: &str| format!(r#"{{"hub":"a","target":"T",{fields}}}"#);
    let text = |bytes| {
        with(&format!(
            r#""all":true,"arguments":["{}"]"#,
            "x".repeat(bytes)
        ))
    };
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    #[rustfmt::skip]
    let cases = [
        (400, "index 1: an entry is an object", "[1]".to_owned()),
        (400, "missing field `target`", r#"{"hub":"a","all":true}"#.into()),
        (400, "no hub `c`; the hubs are a, b", r#"{"hub":"c","all":true,"target":"T"}"#.into()),
        (400, "`target` is empty", r#"{"hub":"a","all":true,"target":""}"#.into()),
        (400, "only the server", r#"{"hub":"a","all":true,"target":"disconnectRequested"}"#.into()),
        (400, "exactly one of", with(r#""all":false"#)),
        (400, "exactly one of", with(r#""all":true,"user":"13""#)),
        (400, "unknown field `users`", with(r#""users":["13"]"#)),
        (400, "duplicate field `user`", with(r#""user":"13","user":"14""#)),
        (400, "`user` must be", with(r#""user":1.5"#)),
        (400, "`user` must be", with(r#""user":"""#)),
        (400, "`group` is empty", with(r#""group":"""#)),
        (400, "expected a sequence", with(r#""all":true,"arguments":"hat""#)),
        (400, "recursion limit", with(&format!(r#""all":true,"arguments":{deep}"#))),
        (400, "up to 1000 arguments", with(&format!(r#""all":true,"arguments":{:?}"#, [0; 1001]))),
        (400, "key is repeated", with(r#""all":true,"arguments":[{"a":[1],"b":{},"a":2}]"#)),
        (400, "not JSON", "{".into()),
        (413, "index 1: a request may send", text(600_000)),
        (413, "index 2: a request may send", [text(300_000), text(300_000)].join(",")),
        (413, "up to 1000 entries", [good; 1000].join(",")),
        (413, "the body is over", text(5_000_000)),
    ];
    for (status, cause, entry) in cases {
        let reply = publish(&server, format!("[{good},{entry}]")).await;
        reply.expect_error(status, cause);
    }
    client.expect_no_events().await;

    publish(&server, text(500_000)).await.ok();
    assert_eq!(received(&mut client).await, ["T"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_draining_node_publishes_and_one_without_redis_refuses() {
    let (cluster, east, west) = start_two().await;
    let (mut near, mut far) = (
        east.login("13").join("a").await,
        west.login("14").join("a").await,
    );
    near.call_ok("Play", ()).await;
    east.drain().await;
    let entry = json!({ "hub": "a", "all": true, "target": "News" });
    publish(&east, &entry).await.ok();
    assert_eq!(received(&mut far).await, ["News"]);

    cluster.cut_link(&west);
    far.expect_no_events().await;
    publish(&west, &entry).await.expect_error(503, "Redis");
    far.expect_no_events().await;
}
