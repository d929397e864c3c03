//! The exact bytes of outbound messages.

use std::collections::BTreeMap;

use super::Layout::{Named, Positional};
use super::*;

#[derive(Serialize)]
struct Square {
    file: u8,
}

#[derive(Serialize)]
enum Event {
    Resigned,
    Placed(Square),
    Swapped((u8, u8)),
    Moved(u8, u8),
    #[serde(rename = "said")]
    Said {
        #[serde(skip_serializing_if = "Option::is_none")]
        to: Option<u8>,
        text: &'static str,
    },
}

#[track_caller]
fn check(write: impl Fn(Protocol) -> Bytes, json: &str, messagepack: &str) {
    assert_eq!(write(Json), framed(Json, json));
    assert_eq!(write(MessagePack), framed(MessagePack, messagepack));
}

#[test]
fn handshakes() {
    let request = r#"{"protocol":"messagepack","version":1}"#;
    assert_eq!(write::handshake_request(MessagePack), framed(Json, request));
    assert_eq!(write::handshake_accepted(), framed(Json, "{}"));
    assert_eq!(
        write::handshake_refused("no"),
        framed(Json, r#"{"error":"no"}"#)
    );
}

#[test]
fn pings_and_closes() {
    check(write::ping, r#"{"type":6}"#, "91 06");
    check(
        |p| write::close(p, None, false),
        r#"{"type":7}"#,
        "93 07 c0 c2",
    );
    check(
        |p| write::close(p, Some("no"), true),
        r#"{"type":7,"error":"no","allowReconnect":true}"#,
        "93 07 'no' c3",
    );
}

#[test]
fn completions() {
    check(
        |p| write::completion(p, Named, "7", &()).unwrap(),
        r#"{"type":3,"invocationId":"7","result":null}"#,
        "95 03 80 '7' 03 c0",
    );
    check(
        |p| write::completion(p, Named, "7", &Square { file: 1 }).unwrap(),
        r#"{"type":3,"invocationId":"7","result":{"file":1}}"#,
        "95 03 80 '7' 03 81 'file' 01",
    );
    check(
        |p| write::completion(p, Named, "7", &[f32::NAN, f32::INFINITY]).unwrap(),
        r#"{"type":3,"invocationId":"7","result":[null,null]}"#,
        "95 03 80 '7' 03 92 ca7fc00000 ca7f800000",
    );
    check(
        |p| write::failure(p, "\"", "\x1e"),
        r#"{"type":3,"invocationId":"\"","error":"\u001e"}"#,
        "95 03 80 a122 01 a11e",
    );
}

#[test]
fn acknowledgements_and_streams() {
    let ack = r#"{"type":8,"sequenceId":200}"#;
    check(|p| write::ack(p, 200), ack, "92 08 ccc8");
    let item = |p| write::item(p, Named, "7", &1).unwrap();
    check(
        item,
        r#"{"type":2,"invocationId":"7","item":1}"#,
        "94 02 80 '7' 01",
    );
    let end = r#"{"type":3,"invocationId":"7"}"#;
    check(|p| write::end_of_stream(p, "7"), end, "94 03 80 '7' 02");
    let cancel = r#"{"type":5,"invocationId":"7"}"#;
    check(|p| write::cancellation(p, "7"), cancel, "93 05 80 '7'");
    check(
        |p| write::stream_call(p, "7", "Feed", &(1,), true, Some("8".into())).unwrap(),
        r#"{"type":4,"invocationId":"7","target":"Feed","arguments":[1],"streamIds":["8"]}"#,
        "96 04 80 '7' 'Feed' 91 01 91 '8'",
    );
}

#[test]
fn invocations() {
    check(
        |p| write::invocation(p, Named, Some("7"), "Move", &(1, "e")).unwrap(),
        r#"{"type":1,"invocationId":"7","target":"Move","arguments":[1,"e"]}"#,
        "96 01 80 '7' 'Move' 92 01 'e' 90",
    );
    check(
        |p| write::invocation(p, Named, None, "Pass", &()).unwrap(),
        r#"{"type":1,"target":"Pass","arguments":[]}"#,
        "96 01 80 c0 'Pass' 90 90",
    );
}

#[test]
fn an_events_fields_are_its_arguments() {
    for (event, target, json, messagepack) in [
        (Event::Resigned, "Resigned", "[]", "90"),
        (
            Event::Placed(Square { file: 1 }),
            "Placed",
            r#"[{"file":1}]"#,
            "91 91 01",
        ),
        (Event::Swapped((1, 2)), "Swapped", "[[1,2]]", "91 92 01 02"),
        (Event::Moved(1, 2), "Moved", "[1,2]", "92 01 02"),
        (
            Event::Said {
                to: None,
                text: "hi",
            },
            "said",
            r#"[null,"hi"]"#,
            "92 c0 'hi'",
        ),
    ] {
        check(
            |p| write::event(p, Positional, &event).unwrap(),
            &format!(r#"{{"type":1,"target":"{target}","arguments":{json}}}"#),
            &format!("96 01 80 c0 '{target}' {messagepack} 90"),
        );
    }
}

#[test]
fn a_value_of_the_wrong_shape_is_an_error_that_leaves_no_trace() {
    let error = |result: Result<Bytes, EncodeError>| result.unwrap_err().to_string();
    assert!(error(write::event(Json, Named, &(1, 2))).contains("must be an enum"));
    assert!(error(write::event(Json, Named, &Square { file: 1 })).contains("must be an enum"));
    assert!(error(write::invocation(Json, Named, None, "M", &1)).contains("must be a tuple"));
    let keyed_by_pair = BTreeMap::from([((1, 2), 3)]);
    assert!(error(write::completion(Json, Named, "7", &keyed_by_pair)).contains("key"));
    assert_eq!(
        write::close(Json, None, false),
        framed(Json, r#"{"type":7}"#)
    );
}

#[test]
fn the_length_prefix_grows_and_messages_hold_no_spare_memory() {
    // With an empty id, a failure is 7 or 8 bytes longer than these errors.
    for (error, prefix) in [
        (120, "7f"),
        (121, "80 01"),
        (16_375, "ff 7f"),
        (16_376, "80 80 01"),
    ] {
        let error = "x".repeat(error);
        assert!(write::failure(MessagePack, "", &error).starts_with(&hex(&format!("{prefix} 95"))));
        for protocol in [Json, MessagePack] {
            let message = write::failure(protocol, "", &error).try_into_mut().unwrap();
            assert_eq!(message.capacity(), message.len());
        }
    }
}
