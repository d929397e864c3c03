//! Values in the forms that a .NET peer gives them.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::*;

/// What both protocols make of `value`, as a call's argument.
fn read<T: DeserializeOwned + PartialEq + std::fmt::Debug>(value: Value) -> Option<T> {
    let [json, message_pack] = [Json, MessagePack].map(|protocol| {
        let decoded = argument(protocol, &value).decode(8);
        decoded.ok().map(|(argument,)| argument)
    });
    assert_eq!(json, message_pack, "{value}");
    json
}

#[test]
fn bytes_are_read_from_base64_or_from_numbers() {
    for text in [r#""AQID""#, "[1,2,3]"] {
        let text = text.as_bytes();
        assert_eq!(from_slice(Json, text), Ok(ByteBuf::from([1, 2, 3])));
        assert_eq!(from_slice(Json, text), Ok(Bytes3([1, 2, 3])));
        assert_eq!(from_slice(Json, text), Ok(Binary(vec![1, 2, 3])));
    }
    let error = from_slice::<ByteBuf>(Json, br#""not base64""#).unwrap_err();
    assert!(error.to_string().contains("must be base64"), "{error}");

    #[derive(Debug, Deserialize, PartialEq)]
    struct Bytes3(#[serde(with = "serde_bytes")] [u8; 3]);
}

#[test]
fn binary_is_base64_in_json_and_binary_in_message_pack() {
    let bytes = Binary(vec![1, 2, 3]);
    for (protocol, wire) in [(Json, r#""AQID""#), (MessagePack, "c4 03 010203")] {
        let wire = encoded(protocol, wire);
        assert_eq!(to_vec(protocol, Layout::Named, &bytes).unwrap(), wire);
        assert_eq!(from_slice(protocol, &wire), Ok(bytes.clone()));
    }
}

#[test]
fn a_variant_is_read_from_its_index_or_its_name() {
    #[derive(Debug, Deserialize, PartialEq)]
    enum Piece {
        Pawn,
        Rook,
        At(u8, u8),
        Promoted { to: u8 },
    }

    assert_eq!(read(json!(1)), Some(Piece::Rook));
    assert_eq!(read(json!("Pawn")), Some(Piece::Pawn));
    assert_eq!(read(json!({ "At": [1, 2] })), Some(Piece::At(1, 2)));
    let promoted = json!({ "Promoted": { "TO": 3 } });
    assert_eq!(read(promoted), Some(Piece::Promoted { to: 3 }));
    let two = json!({ "Pawn": null, "Rook": null });
    for wrong in [json!(2), json!(4), json!(-1), json!(1.5), json!({}), two] {
        assert_eq!(read::<Piece>(wrong), None);
    }
}

#[test]
fn fields_match_in_any_case_under_tag_and_flatten() {
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(tag = "kind", rename_all_fields = "camelCase")]
    enum Action {
        Move { user_id: u8, note: Option<String> },
    }

    #[derive(Debug, Deserialize, PartialEq)]
    struct Turn {
        number: u8,
        #[serde(flatten)]
        action: Action,
    }

    // The note looks like a key, and is a value.
    let note = r#"\"KIND": {"#;
    let turn = || Turn {
        number: 1,
        action: Action::Move {
            user_id: 2,
            note: Some(note.into()),
        },
    };
    for sent in [
        json!({ "number": 1, "kind": "Move", "userId": 2, "note": note }),
        json!({ "Number": 1, "Kind": "Move", "UserId": 2, "Note": note }),
        json!({ "NUMBER": 1, "KIND": "Move", "USERID": 2, "NOTE": note }),
    ] {
        assert_eq!(read(json!([sent, sent])), Some([turn(), turn()]));
    }
    assert_eq!(read::<Turn>(json!({ "Number": 1, "Kind": "Move" })), None);
}
