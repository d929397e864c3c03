//! Seeded properties: what is written is read back, however the stream is cut.

use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::*;

/// All of serde's data model, and our additions to it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
enum Shape {
    Unit,
    Signed(i8, i16, i32, i64, i128),
    Unsigned(u8, u16, u32, u64, u128),
    Floats { single: f32, double: f64 },
    Text(char, String, ByteBuf),
    Structs(Marker, Wrapper, Pair, ()),
    Extension(Extension),
    Record(Box<Record>),
    List(Vec<Shape>),
    Map(BTreeMap<i16, Shape>),
    Flat(FlatMap<String, Shape>),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Marker;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Wrapper(bool);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Pair(bool, u8);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Record {
    first: Option<Shape>,
    second: Shape,
}

/// Includes control characters, and so the record separator.
fn text() -> impl Strategy<Value = String> {
    let character = prop_oneof![any::<char>(), Just('\x1e'), Just('"'), Just('[')];
    vec(character, 0..24).prop_map(String::from_iter)
}

fn shape() -> impl Strategy<Value = Shape> {
    use proptest::num::{f32, f64};
    let bytes = || vec(any::<u8>(), 0..20);
    let leaf = prop_oneof![
        Just(Shape::Unit),
        (any::<i128>(), 0..128)
            .prop_map(|(n, shift)| n >> shift)
            .prop_map(|n: i128| Shape::Signed(n as _, n as _, n as _, n as _, n)),
        (any::<u128>(), 0..128)
            .prop_map(|(n, shift)| n >> shift)
            .prop_map(|n: u128| Shape::Unsigned(n as _, n as _, n as _, n as _, n)),
        (f32::NORMAL | f32::ZERO, f64::NORMAL | f64::NEGATIVE)
            .prop_map(|(single, double)| Shape::Floats { single, double }),
        (any::<char>(), text(), bytes()).prop_map(|(c, s, b)| Shape::Text(c, s, b.into())),
        any::<(bool, u8)>().prop_map(|(b, n)| Shape::Structs(Marker, Wrapper(b), Pair(b, n), ())),
        (any::<i8>(), bytes()).prop_map(|(kind, data)| Shape::Extension(Extension { kind, data })),
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            (proptest::option::of(inner.clone()), inner.clone())
                .prop_map(|(first, second)| Shape::Record(Box::new(Record { first, second }))),
            vec(inner.clone(), 0..3).prop_map(Shape::List),
            btree_map(any::<i16>(), inner.clone(), 0..3).prop_map(Shape::Map),
            vec((text(), inner), 0..3).prop_map(|pairs| Shape::Flat(FlatMap(pairs))),
        ]
    })
}

fn encoding() -> impl Strategy<Value = (Protocol, Layout)> {
    let layout = prop_oneof![Just(Layout::Named), Just(Layout::Positional)];
    (prop_oneof![Just(Json), Just(MessagePack)], layout)
}

fn read_all<'a>(protocol: Protocol, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Message> {
    let (mut reader, mut messages) = (Reader::default(), Vec::new());
    for piece in pieces {
        reader.push(Bytes::copy_from_slice(piece));
        messages.extend(std::iter::from_fn(|| {
            reader.message(protocol, LIMIT).unwrap()
        }));
    }
    messages
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn values_survive_and_their_prefixes_are_refused(
        shape in shape(),
        (protocol, layout) in encoding(),
    ) {
        let bytes = to_vec(protocol, layout, &shape).unwrap();
        prop_assert_eq!(from_slice(protocol, &bytes), Ok(shape));
        for cut in 0..bytes.len() {
            prop_assert!(from_slice::<Shape>(protocol, &bytes[..cut]).is_err());
        }
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn messages_survive_a_cut_at_every_position(
        shape in shape(),
        text in text(),
        (protocol, layout) in encoding(),
    ) {
        let stream = [
            write::event(protocol, layout, &shape).unwrap(),
            write::invocation(protocol, layout, Some("1"), &text, &(&shape, 7)).unwrap(),
            write::completion(protocol, layout, &text, &shape).unwrap(),
            write::close(protocol, Some(&text), true),
        ]
        .concat();
        let in_two = (0..=stream.len())
            .map(|cut| read_all(protocol, [&stream[..cut], &stream[cut..]]));

        for messages in in_two.chain([read_all(protocol, stream.chunks(1))]) {
            let [
                Message::Invocation(event),
                Message::Invocation(call),
                Message::Completion { id, outcome: Ok(result) },
                Message::Close { error: Some(error), allow_reconnect: true },
            ] = &messages[..] else {
                panic!("read {messages:?}");
            };
            prop_assert_eq!(event.decode_event(), Ok(shape.clone()));
            prop_assert_eq!(call.arguments.decode(MAX_DEPTH), Ok((shape.clone(), 7)));
            prop_assert_eq!(result.decode(), Ok(shape.clone()));
            prop_assert_eq!([&call.target[..], &id[..], error], [&text[..]; 3]);
        }
    }
}
