//! Decoding arguments as the types that a method asks for.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::*;

/// `rest` is the array of arguments and whatever follows it.
fn call(protocol: Protocol, rest: &str) -> Invocation {
    let body = match protocol {
        Json => format!(r#"{{"type":1,"target":"M","arguments":{rest}}}"#),
        MessagePack => format!("95 01 80 c0 'M' {rest}"),
    };
    invocation(parse(protocol, &body).unwrap())
}

fn bind<T: DeserializeOwned>(protocol: Protocol, rest: &str) -> Result<T, BindError> {
    call(protocol, rest).arguments.decode(8)
}

fn mismatch<T: DeserializeOwned + Debug>(protocol: Protocol, rest: &str) -> String {
    match bind::<T>(protocol, rest) {
        Err(BindError::Mismatch(text)) => text,
        other => panic!("{rest} gave {other:?}"),
    }
}

#[test]
fn the_number_of_arguments_must_match() {
    for (protocol, [none, one, two]) in [
        (Json, ["[]", "[1]", "[1,2]"]),
        (MessagePack, ["90", "91 01", "92 01 02"]),
    ] {
        assert_eq!(bind(protocol, none), Ok(()));
        assert_eq!(bind(protocol, two), Ok((1, 2)));
        assert!(mismatch::<()>(protocol, one).starts_with("too many arguments"));
        assert!(mismatch::<(i32,)>(protocol, two).starts_with("too many arguments"));
        assert!(mismatch::<(i32, Option<i32>)>(protocol, one).starts_with("invalid length 1"));
    }
}

#[test]
fn an_integer_is_not_made_from_anything_else() {
    for value in ["null", "1.0", "\"1\"", "true", "2147483648"] {
        assert!(mismatch::<(i32,)>(Json, &format!("[{value}]")).contains("expected i32"));
    }
    for value in ["c0", "ca 3f800000", "'1'", "c3", "ce 80000000"] {
        assert!(mismatch::<(i32,)>(MessagePack, &format!("91 {value}")).contains("expected i32"));
    }
}

#[test]
fn streams_are_counted_after_the_arguments() {
    assert_eq!(
        bind::<()>(Json, r#"[],"streamIds":["a","b"]"#),
        Err(BindError::Streams(2))
    );

    let decode = |stream_ids| {
        let body = format!("96 01 80 c0 'M' 91 92 'a' 90 'b' 90 {stream_ids}");
        let call = invocation(parse(MessagePack, &body).unwrap());
        call.arguments
            .decode::<(FlatMap<String, Vec<u8>>,)>(8)
            .map(|(map,)| map.0.len())
    };
    assert_eq!(decode("90"), Ok(2));
    assert_eq!(decode("91 's'"), Err(BindError::Streams(1)));
}

#[test]
fn a_flat_map_in_a_skipped_value_is_noticed() {
    let error = mismatch::<(IgnoredAny,)>(MessagePack, "91 91 'key' 01");
    assert_eq!(error, "bytes are left over after the value");
}

#[test]
fn nesting_is_limited_whether_values_are_read_kept_or_skipped() {
    for protocol in [Json, MessagePack] {
        let nested = |depth: usize| match protocol {
            Json => "[".repeat(depth) + &"]".repeat(depth),
            MessagePack => "91".repeat(depth - 1) + "90",
        };
        for check in [
            |p, rest: &str| bind::<(serde_json::Value,)>(p, rest).map(drop),
            |p, rest: &str| bind::<(RawValue,)>(p, rest).map(drop),
            |p, rest: &str| bind::<(IgnoredAny,)>(p, rest).map(drop),
        ] {
            assert_eq!(check(protocol, &nested(8)), Ok(()));
            assert_eq!(
                check(protocol, &nested(9)),
                Err(DecodeError::too_deep().into())
            );
        }
        let decode = |depth| from_slice::<RawValue>(protocol, &encoded(protocol, &nested(depth)));
        assert!(decode(MAX_DEPTH).is_ok());
        assert_eq!(decode(MAX_DEPTH + 1), Err(DecodeError::too_deep()));
        assert_eq!(decode(100_000), Err(DecodeError::too_deep()));
    }
}

#[test]
fn only_open_brackets_outside_strings_are_depth() {
    let (text, lists): (String, Vec<[u8; 0]>) =
        bind(Json, r#"["\\\"[[[[[[[[[{", [[],[],[],[],[],[],[],[],[]]]"#).unwrap();
    assert_eq!((text.len(), lists.len()), (12, 9));
}

#[test]
fn no_error_or_debug_text_quotes_a_value() {
    #[derive(Debug, Deserialize)]
    enum Colour {
        Red,
    }
    #[derive(Debug, Deserialize)]
    enum Never {}
    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {}

    for protocol in [Json, MessagePack] {
        for secret in [
            "hunter2",
            "a\", expected hunter2",
            "`, there are no hunter2",
        ] {
            let text = argument(protocol, &secret.into());
            let object = argument(protocol, &serde_json::json!({secret: 1}));
            for text in [
                format!("{text:?}"),
                format!("{:?}", text.decode::<(i32,)>(8).unwrap_err()),
                format!("{:?}", text.decode::<(char,)>(8).unwrap_err()),
                format!("{:?}", text.decode::<(Colour,)>(8).unwrap_err()),
                format!("{:?}", text.decode::<(Never,)>(8).unwrap_err()),
                format!("{:?}", text.decode::<(jiff::Timestamp,)>(8).unwrap_err()),
                format!("{:?}", object.decode::<(Strict,)>(8).unwrap_err()),
                format!("{:?}", object.decode::<(BTreeMap<u8, u8>,)>(8).unwrap_err()),
            ] {
                assert!(!text.contains("hunt"), "{text}");
            }
        }
    }
    let error = mismatch::<(String,)>(MessagePack, "91 cd 04d2");
    assert_eq!(error, "invalid type: integer, expected a string");
}

#[test]
fn an_event_needs_its_exact_name_and_arguments() {
    #[derive(Debug, Deserialize, PartialEq)]
    enum Event {
        Moved(u8),
        Left,
    }

    let decode = |body| invocation(parse(MessagePack, body).unwrap()).decode_event::<Event>();
    assert_eq!(decode("95 01 80 c0 'Moved' 91 05"), Ok(Event::Moved(5)));
    assert_eq!(decode("95 01 80 c0 'Left' 90"), Ok(Event::Left));
    assert!(decode("95 01 80 c0 'Moved' 90").is_err());
    assert!(decode("95 01 80 c0 'Left' 91 05").is_err());
    assert!(decode("95 01 80 c0 'left' 90").is_err());
}
