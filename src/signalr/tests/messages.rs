//! Every type of message, as clients write it and as they should not.

use serde_json::Value;

use super::*;

/// A message in a line, with its values as JSON.
fn describe(message: Message) -> String {
    match message {
        Message::Invocation(Invocation {
            id,
            target,
            arguments,
            streaming,
        }) => {
            let verb = if streaming { "stream" } else { "call" };
            let arguments: Value = arguments.decode(MAX_DEPTH).unwrap();
            format!("{verb} {} {target}{arguments}", id.unwrap_or("-".into()))
        }
        Message::Completion { id, outcome } => match outcome {
            Ok(result) => format!("result {id} {}", result.decode::<Value>().unwrap()),
            Err(error) => format!("error {id} {error}"),
        },
        Message::Close {
            error,
            allow_reconnect,
        } => format!("close {error:?} {allow_reconnect}"),
        Message::Ping => "ping".into(),
        Message::Item { id, item } => {
            format!("item {id} {}", item.decode::<Value>().unwrap())
        }
        Message::Cancel(id) => format!("cancel {id}"),
        Message::Ack(id) => format!("ack {id}"),
        Message::Sequence(id) => format!("sequence {id}"),
        Message::Ignored => "ignored".into(),
    }
}

#[test]
fn json_messages() {
    for (body, expected) in [
        (
            r#"{"type":1,"invocationId":"7","target":"Move","arguments":[3,"e"]}"#,
            r#"call 7 Move[3,"e"]"#,
        ),
        (
            r#"{"type":1,"target":"Move","arguments":[]}"#,
            "call - Move[]",
        ),
        (
            r#"{"type":1,"invocationId":"","target":"Move","arguments":[]}"#,
            "call - Move[]",
        ),
        (
            r#"{"type":1,"invocationId":null,"target":"","arguments":[],"streamIds":[]}"#,
            "call - []",
        ),
        (
            r#" { "arguments" : [ 1 ] , "z":{}, "target":"\u004dove", "type":1 } "#,
            "call - Move[1]",
        ),
        (
            r#"{"type":4,"invocationId":"7","target":"Feed","arguments":[]}"#,
            "stream 7 Feed[]",
        ),
        (
            r#"{"type":3,"invocationId":"7","result":[true]}"#,
            "result 7 [true]",
        ),
        (
            r#"{"type":3,"invocationId":"7","result":null}"#,
            "result 7 null",
        ),
        (r#"{"type":3,"invocationId":"7"}"#, "result 7 null"),
        (
            r#"{"type":3,"invocationId":"7","error":"no"}"#,
            "error 7 no",
        ),
        (r#"{"type":6}"#, "ping"),
        (r#"{"type":6,"error":0}"#, "ping"),
        (" {\n\t\"\\u0074ype\" : 6 , \"z\" : [ ] }\r\n", "ping"),
        (r#"{"type":7,"type":6}"#, "ping"),
        (r#"{"type":7}"#, "close None false"),
        (r#"{"type":7,"error":null}"#, "close None false"),
        (
            r#"{"type":7,"error":"no","allowReconnect":true}"#,
            r#"close Some("no") true"#,
        ),
        (r#"{"type":2,"invocationId":"7","item":0}"#, "item 7 0"),
        (r#"{"type":5,"invocationId":"7"}"#, "cancel 7"),
        (r#"{"type":8,"sequenceId":4}"#, "ack 4"),
        (r#"{"type":-1}"#, "ignored"),
        (r#"{"type":42,"target":["of another shape"]}"#, "ignored"),
    ] {
        assert_eq!(describe(parse(Json, body).unwrap()), expected, "{body}");
    }
}

#[test]
fn messagepack_messages() {
    for (body, expected) in [
        ("95 01 80 '7' 'Move' 92 03 'e'", r#"call 7 Move[3,"e"]"#),
        ("96 01 80 c0 'Move' 90 90", "call - Move[]"),
        ("96 01 80 '' '' 90 c0", "call - []"),
        (
            "97 d001 81 'key' 'value' c0 'Move' 91 01 90 91 'newer'",
            "call - Move[1]",
        ),
        ("95 04 80 '7' 'Feed' 90", "stream 7 Feed[]"),
        ("95 03 80 '7' 03 91 c3", "result 7 [true]"),
        ("95 03 80 '7' 03 c0", "result 7 null"),
        ("94 03 80 '7' 02", "result 7 null"),
        ("95 03 80 '7' 01 'no'", "error 7 no"),
        ("91 06", "ping"),
        ("92 07 c0", "close None false"),
        ("93 07 'no' c3", r#"close Some("no") true"#),
        ("94 02 80 '7' 00", "item 7 0"),
        ("93 05 80 '7'", "cancel 7"),
        ("92 09 04", "sequence 4"),
        ("91 ff", "ignored"),
        ("92 2a c1", "ignored"),
    ] {
        assert_eq!(
            describe(parse(MessagePack, body).unwrap()),
            expected,
            "{body}"
        );
    }
}

#[test]
fn malformed_messages() {
    for (protocol, body) in [
        (Json, ""),
        (Json, "{"),
        (Json, "{}"),
        (Json, "[6]"),
        (Json, r#"{"type":6,}"#),
        (Json, r#"{"type":6 "z":0}"#),
        (Json, r#"{"type" 6}"#),
        (Json, r#"{"type":6,"z":[1,]}"#),
        (Json, r#"{"type":1,"target":"Move","arguments":[{]}}"#),
        (Json, r#"{"type":6}{"type":6}"#),
        (Json, r#"{"type":"6"}"#),
        (Json, r#"{"protocol":"json","version":1}"#),
        (Json, r#"{"type":1,"arguments":[]}"#),
        (Json, r#"{"type":1,"target":"Move"}"#),
        (Json, r#"{"type":1,"target":"Move","arguments":{}}"#),
        (
            Json,
            r#"{"type":1,"invocationId":7,"target":"Move","arguments":[]}"#,
        ),
        (Json, r#"{"type":3,"result":1}"#),
        (Json, r#"{"type":8,"sequenceId":"4"}"#),
        (Json, r#"{"type":9,"sequenceId":-1}"#),
        (MessagePack, ""),
        (MessagePack, "06"),
        (MessagePack, "90 06"),
        (MessagePack, "91 '6'"),
        (MessagePack, "95 01 c0 c0 'Move' 90"),
        (MessagePack, "95 01 81 'key' 01 c0 'Move' 90"),
        (MessagePack, "95 01 80 07 'Move' 90"),
        (MessagePack, "95 01 80 c0 c0 90"),
        (MessagePack, "95 01 80 c0 a1ff 90"),
        (MessagePack, "94 01 80 c0 'Move' 90"),
        (MessagePack, "95 01 80 c0 'Move' 80"),
        (MessagePack, "95 01 80 c0 'Move' dd ffffffff"),
        (MessagePack, "94 03 80 '7' 03"),
        (MessagePack, "94 03 80 '7' 04"),
        (MessagePack, "91 07"),
    ] {
        assert!(
            matches!(parse(protocol, body), Err(MessageError::Malformed(_))),
            "{body}"
        );
    }
}

#[test]
fn json_must_be_utf8_even_where_it_is_ignored() {
    let result = reader(b"{\"type\":6,\"z\":\"\xff\"}\x1e").message(Json, LIMIT);
    assert_eq!(result.unwrap_err(), MessageError::Malformed("not UTF-8"));
}
