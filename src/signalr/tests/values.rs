//! Raw values, flat maps and extensions.

use super::*;

fn json(value: &impl Serialize) -> String {
    String::from_utf8(to_vec(Json, Layout::Named, value).unwrap()).unwrap()
}

fn packed(value: &impl Serialize) -> Vec<u8> {
    to_vec(MessagePack, Layout::Positional, value).unwrap()
}

#[test]
fn a_raw_value_keeps_its_bytes_and_converts_to_json() {
    for (bytes, expected) in [
        ("c0", "null"),
        ("d2 00000001", "1"),
        ("cf ffffffffffffffff", "18446744073709551615"),
        ("ca 3dcccccd", "0.1"),
        ("ca 7fc00001", "null"),
        ("cb fff0000000000000", "null"),
        ("da 0002 1e22", r#""\u001e\"""#),
        ("c4 02 6869", r#""aGk=""#),
        ("d6 ff 0000003c", r#""1970-01-01T00:01:00Z""#),
        ("d7 ff 7735940100000000", r#""2106-02-07T06:28:16.5Z""#),
        (
            "c7 0c ff 00000000 fffffff1886e0900",
            r#""0001-01-01T00:00:00Z""#,
        ),
        (
            "c7 0c ff 3b9ac9ff 0000003afff4417f",
            r#""9999-12-31T23:59:59.999999999Z""#,
        ),
        (
            "dc 0002 90 83 'b' c3 ff 80 01 91 c2",
            r#"[[],{"b":true,"-1":{},"1":[false]}]"#,
        ),
    ] {
        let value = RawValue::from_bytes(hex(bytes)).unwrap();
        assert_eq!(packed(&value), hex(bytes));
        assert_eq!(json(&value), expected);
    }
}

#[test]
fn a_raw_value_refuses_what_would_break_a_receiver() {
    for (bytes, cause) in [
        ("", "ends inside"),
        ("92 01", "ends inside"),
        ("01 01", "left over"),
        ("91 c1", "reserved"),
        ("91 a1 ff", "UTF-8"),
        ("d6 05 00000000", "timestamp"),
        ("d5 ff 0000", "timestamp"),
        ("d7 ff ee6b280000000000", "timestamp"),
        ("c7 0c ff 00000000 fffffff1886e08ff", "timestamp"),
        ("c7 0c ff 00000000 0000003afff44180", "timestamp"),
        ("c7 0c ff 3b9ac9ff 7fffffffffffffff", "timestamp"),
        ("c7 0c ff 3b9ac9ff 8000000000000000", "timestamp"),
        ("82 'a' 00 d9 01 61 00", "repeated"),
        ("82 01 00 d2 00000001 00", "repeated"),
        ("82 01 00 '1' 00", "repeated"),
        ("81 c0 00", "neither"),
        ("81 90 00", "neither"),
        ("81 '__proto__' 00", "__proto__"),
    ] {
        let error = RawValue::from_bytes(hex(bytes)).unwrap_err().to_string();
        assert!(error.contains(cause), "{bytes}: {error}");
    }
    assert!(from_slice::<RawValue>(Json, br#"[{"a":1,"a":2}]"#).is_err());
    assert!(from_slice::<RawValue>(Json, br#"{"__proto__":1}"#).is_err());
}

#[test]
fn a_raw_value_from_json_has_the_types_that_dotnet_expects() {
    for (text, bytes) in [
        ("null", "c0"),
        ("true", "c3"),
        (r#""a""#, "'a'"),
        ("1.0", "cb 3ff0000000000000"),
        ("7", "d2 00000007"),
        ("-2147483648", "d2 80000000"),
        ("2147483648", "ce 80000000"),
        ("-2147483649", "d3 ffffffff7fffffff"),
        ("18446744073709551615", "cf ffffffffffffffff"),
        (r#"{"b":[1],"a":{}}"#, "82 'b' 91 d200000001 'a' 80"),
    ] {
        let value: RawValue = from_slice(Json, text.as_bytes()).unwrap();
        assert_eq!(value.as_bytes(), hex(bytes));
        assert_eq!(json(&value), text);
    }
}

#[test]
fn a_flat_map_counts_pairs_and_keeps_order_repeats_and_raw_keys() {
    let bytes = hex("92 93 d90162 ca3dcccccd 'a' d200000002 'a' c3 07");
    let value: (FlatMap<RawValue, RawValue>, u8) = msgpack::from_slice(&bytes).unwrap();
    assert_eq!(packed(&value), bytes);
    assert_eq!(json(&value), r#"[{"b":0.1,"a":2,"a":true},7]"#);

    let map: FlatMap<RawValue, u8> = from_slice(Json, br#"{"b":1,"a":2,"a":3}"#).unwrap();
    assert_eq!(packed(&map), hex("93 'b' 01 'a' 02 'a' 03"));
}

#[test]
fn only_the_flat_map_itself_is_flat() {
    let inner = std::collections::BTreeMap::from([(1, serde_bytes::Bytes::new(b"\x02"))]);
    assert_eq!(
        packed(&FlatMap(vec![("a", inner)])),
        hex("91 'a' 81 01 c4 01 02")
    );
}

#[test]
fn a_flat_map_is_not_a_map_nil_or_plain_array() {
    for bytes in ["81 'a' 01", "c0", "92 'a' 01"] {
        assert!(
            msgpack::from_slice::<FlatMap<String, u8>>(&hex(bytes)).is_err(),
            "{bytes}"
        );
    }
}

#[test]
fn an_extension_takes_its_shortest_form() {
    for (kind, data, bytes) in [
        (-1, "0000003c", "d6 ff 0000003c"),
        (5, "010203", "c7 03 05 010203"),
    ] {
        let extension = Extension {
            kind,
            data: hex(data),
        };
        assert_eq!(packed(&extension), hex(bytes));
        assert_eq!(msgpack::from_slice(&hex(bytes)), Ok(extension));
    }
    assert!(msgpack::from_slice::<Extension>(&hex("c4 01 00")).is_err());
}
