//! Handshakes, delimiters, length prefixes and the size limit.

use super::*;

#[test]
fn handshake_accepts_any_case_old_versions_and_extra_keys() {
    for (request, protocol) in [
        (r#"{"protocol":"json","version":1}"#, Json),
        (r#"{"protocol":"json","version":0}"#, Json),
        (r#" {"more":{"a":[]},"version":2,"protocol":"Json"} "#, Json),
        (r#"{"protocol":"MessagePack","version":1}"#, MessagePack),
    ] {
        assert_eq!(
            reader(framed(Json, request)).handshake(LIMIT),
            Ok(Some(Handshake {
                protocol,
                can_resume: request.contains(":2")
            }))
        );
    }
}

#[test]
fn handshake_refusals_have_the_texts_that_clients_know() {
    let malformed = "An unexpected error occurred during connection handshake.";
    for (request, text) in [
        (
            r#"{"protocol":"xml","version":1}"#,
            "The protocol 'xml' is not supported.",
        ),
        (
            r#"{"protocol":"a\nb","version":1}"#,
            r"The protocol 'a\nb' is not supported.",
        ),
        (
            r#"{"protocol":"messagepack","version":3}"#,
            "The server does not support version 3 of the 'messagepack' protocol.",
        ),
        ("", malformed),
        ("GET /", malformed),
        (r#"["json",1]"#, malformed),
        (r#"{"protocol":"json"}"#, malformed),
        (r#"{"protocol":"json","version":"1"}"#, malformed),
        (r#"{"type":6}"#, malformed),
    ] {
        let error = reader(framed(Json, request)).handshake(LIMIT).unwrap_err();
        assert_eq!(error.to_string(), text, "{request}");
    }
}

#[test]
fn a_long_protocol_name_is_not_repeated_in_full() {
    let request = format!(r#"{{"protocol":"{}","version":1}}"#, "é".repeat(1000));
    let error = reader(framed(Json, &request)).handshake(LIMIT).unwrap_err();
    assert_eq!(error, HandshakeError::Protocol("é".repeat(64)));
}

#[test]
fn an_oversized_handshake_is_canceled() {
    let error = reader([b' '; 100]).handshake(100).unwrap_err();
    assert_eq!(error.to_string(), "Handshake was canceled.");
}

#[test]
fn messages_may_follow_a_handshake_cut_anywhere() {
    for protocol in [Json, MessagePack] {
        let request = write::handshake_request(protocol);
        let stream = [request.clone(), write::ping(protocol)].concat();
        for cut in 0..request.len() {
            let mut reader = reader(&stream[..cut]);
            assert_eq!(reader.handshake(LIMIT), Ok(None));
            reader.push(Bytes::copy_from_slice(&stream[cut..]));
            assert_eq!(reader.handshake(LIMIT).unwrap().unwrap().protocol, protocol);
            assert!(matches!(
                reader.message(protocol, LIMIT),
                Ok(Some(Message::Ping))
            ));
        }
    }
}

#[test]
fn a_client_reads_the_handshake_reply() {
    let reply = |bytes: &[u8]| reader(bytes).handshake_reply();
    assert_eq!(reply(b"{"), Ok(None));
    assert_eq!(reply(&write::handshake_accepted()), Ok(Some(Ok(()))));
    assert_eq!(
        reply(&write::handshake_refused("\"no\"")),
        Ok(Some(Err("\"no\"".into())))
    );
    assert!(matches!(
        reply(&write::ping(Json)),
        Err(MessageError::Malformed(_))
    ));
    assert_eq!(reply(&[b' '; LIMIT]), Err(MessageError::TooLarge));
}

#[test]
fn the_limit_is_per_message_and_counts_its_framing() {
    for protocol in [Json, MessagePack] {
        let message = write::failure(protocol, "1", &"x".repeat(300));
        let mut reader = reader(message.repeat(3));
        for _ in 0..2 {
            assert!(reader.message(protocol, message.len()).unwrap().is_some());
        }
        let result = reader.message(protocol, message.len() - 1);
        assert_eq!(result.unwrap_err(), MessageError::TooLarge);
    }
}

#[test]
fn an_oversized_message_is_refused_as_soon_as_that_is_certain() {
    for (protocol, limit, stream) in [
        (Json, 8, "{       "),
        (MessagePack, 8, "08"),
        (MessagePack, LIMIT, "fe ff 01"),
        (MessagePack, LIMIT, "80 80 82"),
        (MessagePack, 3, "80 80 80"),
    ] {
        let stream = encoded(protocol, stream);
        let (last, earlier) = stream.split_last().unwrap();
        let mut reader = reader(earlier);
        assert!(reader.message(protocol, limit).unwrap().is_none());
        reader.push(vec![*last].into());
        assert_eq!(
            reader.message(protocol, limit).unwrap_err(),
            MessageError::TooLarge
        );
    }
}

#[test]
fn a_length_prefix_has_at_most_five_bytes_and_31_bits() {
    let read = |stream| reader(hex(stream)).message(MessagePack, usize::MAX);
    assert!(matches!(
        read("82 80 80 80 00 91 06"),
        Ok(Some(Message::Ping))
    ));
    assert!(matches!(read("ff ff ff ff 07"), Ok(None)));
    for stream in ["80 80 80 80 08", "80 80 80 80 80 00"] {
        assert!(matches!(read(stream), Err(MessageError::Malformed(_))));
    }
}

#[test]
fn a_drained_reader_is_small_and_lets_go_of_its_input() {
    assert!(size_of::<Reader>() <= 48);
    for protocol in [Json, MessagePack] {
        let input = Bytes::from(write::ping(protocol).repeat(2));
        let mut reader = Reader::default();
        reader.push(input.clone());
        assert!(!input.is_unique(), "input is shared, not copied");
        while reader.message(protocol, LIMIT).unwrap().is_some() {}
        assert!(input.is_unique());
    }
}
