//! The format of views and their changes. The client package is tested on the same cases.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::signalr::{FlatMap, Layout, MAX_DEPTH, msgpack, view};

fn encode(value: &impl Serialize) -> Vec<u8> {
    msgpack::to_vec(value, Layout::Named).unwrap()
}

#[test]
fn a_change_has_the_documented_form() {
    for line in include_str!("../../../tests/support/patches.jsonl").lines() {
        let [old, change, new]: [Value; 3] = serde_json::from_str(line).unwrap();
        let found = view::change(&encode(&old), &encode(&new)).unwrap();
        assert_eq!(json!(found.unwrap()), change, "{line}");
        assert_eq!(view::change(&encode(&new), &encode(&new)).unwrap(), None);
    }
}

#[test]
fn a_view_holds_only_what_json_can() {
    let bytes = |bytes: &[u8]| encode(&BTreeMap::from([(-7, serde_bytes::Bytes::new(bytes))]));
    let whole = view::whole(&bytes(&[1, 2])).unwrap();
    assert_eq!(whole.as_bytes(), encode(&json!({"-7": [1, 2]})));
    let change = view::change(&bytes(&[1, 2]), &bytes(&[3])).unwrap();
    assert_eq!(json!(change), json!([0, [[3]]]));

    assert!(view::whole(&encode(&BTreeMap::from([(true, 1)]))).is_err());
    let flat = |pairs: Vec<(u8, u8)>| encode(&[FlatMap(pairs)]);
    assert!(view::change(&flat(vec![]), &flat(vec![(1, 2)])).is_err());
}

#[test]
fn a_view_has_the_json_forms_of_its_types_and_no_key_that_javascript_refuses() {
    let address = std::net::Ipv4Addr::LOCALHOST;
    let typed = (
        BTreeMap::from([(address, address)]),
        json!({"__proto__": 1}),
    );
    let whole = view::whole(&view::encode(&typed).unwrap()).unwrap();
    assert_eq!(json!(whole), json!([{"127.0.0.1": "127.0.0.1"}, {}]));
}

#[test]
fn the_order_in_which_a_map_is_written_is_no_change() {
    #[derive(Serialize)]
    struct Backwards {
        b: u8,
        a: u8,
    }
    let (one, other) = (json!([{"a": 1, "b": 2}]), [Backwards { b: 2, a: 1 }]);
    assert_eq!(view::change(&encode(&one), &encode(&other)).unwrap(), None);
}

#[test]
fn a_key_that_is_written_twice_counts_once() {
    // {1: 5, "1": 6}
    let whole = view::whole(&[0x82, 1, 5, 0xa1, b'1', 6]).unwrap();
    assert_eq!(whole.as_bytes(), encode(&json!({"1": 5})));
}

#[test]
fn a_view_may_nest_to_the_limit_and_no_deeper() {
    // Lists of one item, around a number.
    let nested = |depth, number| [vec![0x91; depth], vec![number]].concat();
    for (depth, is_taken) in [(MAX_DEPTH, true), (MAX_DEPTH + 1, false)] {
        let (old, new) = (nested(depth, 1), nested(depth, 2));
        assert_eq!(view::whole(&new).is_ok(), is_taken);
        assert_eq!(view::change(&old, &new).is_ok(), is_taken);
    }
}
