//! Whatever decodes can be sent on in either protocol, and decodes again.

use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::encoding::Protocol::{self, Json, MessagePack};
use crate::encoding::{Binary, Extension, FlatMap, Layout, RawValue, from_slice, to_vec};

pub fn values(data: &[u8]) {
    if let Ok(value) = RawValue::from_bytes(data) {
        assert_eq!(to_vec(MessagePack, Layout::Named, &value).unwrap(), data);
    }
    for protocol in [Json, MessagePack] {
        relay::<RawValue>(protocol, data);
        relay::<FlatMap<String, RawValue>>(protocol, data);
        relay::<Extension>(protocol, data);
    }
}

/// Every form of variant, and both types of bytes.
#[derive(Debug, Serialize, Deserialize)]
enum Variant {
    Unit,
    One(Binary),
    Two(u8, ByteBuf),
    Named { id: u8, note: Option<String> },
}

/// Under `tag` and `flatten`, keys in another case are corrected and the value is decoded again.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    A { id: u8, note: Option<Binary> },
    B(Flattened),
}

#[derive(Serialize, Deserialize)]
struct Flattened {
    id: u8,
    #[serde(flatten)]
    inner: Inner,
}

#[derive(Serialize, Deserialize)]
struct Inner {
    name: String,
    more: Option<Vec<Tagged>>,
}

pub fn dotnet(data: &[u8]) {
    for protocol in [Json, MessagePack] {
        relay::<Binary>(protocol, data);
        relay::<Variant>(protocol, data);
        _ = from_slice::<Tagged>(protocol, data);
        _ = from_slice::<Flattened>(protocol, data);
    }
}

pub(crate) fn relay<T: Serialize + DeserializeOwned + Debug>(from: Protocol, data: &[u8]) {
    let Ok(value) = from_slice::<T>(from, data) else {
        return;
    };
    for (to, layout) in [
        (MessagePack, Layout::Positional),
        (MessagePack, Layout::Named),
        (Json, Layout::Named),
    ] {
        let sent = to_vec(to, layout, &value).unwrap();
        match from_slice::<T>(to, &sent) {
            // Compared as bytes, since NaN does not equal itself.
            Ok(received) if to == from => assert_eq!(to_vec(to, layout, &received).unwrap(), sent),
            Ok(_) => {}
            Err(error) => {
                // JSON writes these as null, which is still JSON but no longer a number.
                let shown = format!("{value:?}");
                let not_finite = shown.contains("NaN") || shown.contains("inf");
                assert!(to == Json && not_finite, "{error} in {to:?} from {shown}");
                serde_json::from_slice::<serde_json::Value>(&sent).unwrap();
            }
        }
    }
}
