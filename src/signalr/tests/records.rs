//! Ordinary serde types: their exact bytes, and what older and newer peers may send.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use super::Layout::{Named, Positional};
use super::*;

#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Piece {
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_id: Option<u8>,
    file: u8,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    captured: Vec<Piece>,
}

fn piece(owner_id: Option<u8>, file: u8) -> Piece {
    Piece {
        owner_id,
        file,
        captured: vec![],
    }
}

#[track_caller]
fn check<T>(layout: Layout, value: T, bytes: &str)
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    assert_eq!(msgpack::to_vec(&value, layout).unwrap(), hex(bytes));
    assert_eq!(read::<T>(bytes), Ok(value));
}

fn read<T: DeserializeOwned>(bytes: &str) -> Result<T, DecodeError> {
    msgpack::from_slice(&hex(bytes))
}

#[test]
fn integers_are_shortest_and_floats_keep_their_width() {
    for (value, bytes) in [
        (127_i128, "7f"),
        (128, "cc 80"),
        (256, "cd 0100"),
        (65_536, "ce 00010000"),
        (1 << 32, "cf 0000000100000000"),
        (1 << 63, "cf 8000000000000000"),
        (1 << 64, "c4 10 0000000000000001 0000000000000000"),
        (-32, "e0"),
        (-33, "d0 df"),
        (-129, "d1 ff7f"),
        (-32_769, "d2 ffff7fff"),
        (-(1 << 63), "d3 8000000000000000"),
        (-(1 << 64), "c4 10 ffffffffffffffff 0000000000000000"),
    ] {
        check(Named, value, bytes);
    }
    check(Named, 2.0_f32, "ca 40000000");
    check(Named, 2.0_f64, "cb 4000000000000000");
}

#[test]
fn numbers_are_read_in_any_width_that_fits() {
    assert_eq!(read("d3 0000000000000005"), Ok(5_u8));
    assert_eq!(read("cf 0000000000000005"), Ok(5_i8));
    assert_eq!(read("fb"), Ok(-5.0_f32));
    assert_eq!(read("ca 40000000"), Ok(2.0_f64));
    assert_eq!(read("cb 4000000000000000"), Ok(2.0_f32));
    assert!(read::<u8>("ff").is_err());
}

#[test]
fn the_layout_decides_between_maps_and_arrays() {
    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    struct Empty;

    check(Named, piece(Some(1), 2), "82 'ownerId' 01 'file' 02");
    check(Positional, piece(Some(1), 2), "92 01 02");
    check(Named, Empty, "c0");
    check(Positional, Empty, "90");
}

#[test]
fn a_field_left_out_does_not_shift_the_next() {
    check(Positional, piece(None, 2), "92 c0 02");
    check(Named, piece(None, 2), "81 'file' 02");
}

#[test]
fn surplus_fields_are_skipped_and_missing_ones_default() {
    let newer = "92 95 01 02 90 81 'a' 92 c3 d6ff00000000 c4 01 00 07";
    assert_eq!(read(newer), Ok((piece(Some(1), 2), 7)));
    assert_eq!(read("82 'new' 91 00 'FILE' 02"), Ok(piece(None, 2)));
    assert_eq!(read("91 01"), Ok(piece(Some(1), 0)));
    assert!(
        read::<(u8, u8)>("93 01 02 03").is_err(),
        "a pair is not a record"
    );
}

#[test]
fn json_fields_match_in_any_case_at_any_depth_but_map_keys_keep_theirs() {
    #[derive(Debug, Deserialize, PartialEq)]
    enum Turn {
        Take { target: Option<Piece> },
    }

    let json = br#"{"Key":[{"Take":{"TARGET":{"Captured":[{"OWNERID":1,"F\u0049le":2,"z":0}]}}}]}"#;
    let target = Some(Piece {
        captured: vec![piece(Some(1), 2)],
        ..Piece::default()
    });
    let expected = BTreeMap::from([("Key".to_owned(), [Turn::Take { target }])]);
    assert_eq!(from_slice(Json, json), Ok(expected));
}

#[test]
fn fields_that_differ_only_in_case_stay_apart() {
    #[derive(Deserialize)]
    struct Both {
        x: u8,
        #[serde(rename = "X")]
        capital: u8,
    }

    let both: Both = from_slice(Json, br#"{"X":1,"x":2}"#).unwrap();
    assert_eq!((both.capital, both.x), (1, 2));
}

#[test]
fn a_length_unknown_in_advance_is_filled_in() {
    struct Evens(u8);
    impl Serialize for Evens {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq((0..self.0).filter(|n| n % 2 == 0))
        }
    }

    let known: Vec<u8> = (0..40).step_by(2).collect();
    assert_eq!(
        msgpack::to_vec(&(Evens(40), 1), Named),
        msgpack::to_vec(&(&known, 1), Named)
    );
    assert_eq!(
        write::invocation(MessagePack, Named, None, "M", &Evens(40)),
        write::invocation(MessagePack, Named, None, "M", &known)
    );
}

#[test]
fn binary_is_a_list_of_bytes_but_not_a_string() {
    assert_eq!(read("c4 02 6869"), Ok(b"hi".to_vec()));
    assert!(read::<String>("c4 02 6869").is_err());
}

#[test]
fn a_length_beyond_the_input_fails_before_any_visitor_runs() {
    for lie in ["dd", "df", "db", "c6", "c9"] {
        let error = read::<()>(&format!("{lie} ffffffff 00 00")).unwrap_err();
        assert_eq!(error.to_string(), "the input ends inside a value");
    }
}
