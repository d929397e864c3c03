//! Whatever decodes can be sent on in either protocol, and decodes again.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::encoding::Protocol::{self, Json, MessagePack};
use crate::encoding::{Extension, FlatMap, Layout, RawValue, from_slice, to_vec};
use crate::osu::multiplayer;
use crate::osu::wire::{ApiMod, DateTimeOffset, metadata, spectator};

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

/// Between them, these hold the records and unions that the three hubs read.
pub fn game(data: &[u8]) {
    for protocol in [Json, MessagePack] {
        relay::<ApiMod>(protocol, data);
        relay::<DateTimeOffset>(protocol, data);
        relay::<metadata::UserPresence>(protocol, data);
        relay::<spectator::SpectatorState>(protocol, data);
        relay::<spectator::FrameDataBundle>(protocol, data);
        relay::<spectator::SpectatorUser>(protocol, data);
        relay::<multiplayer::Snapshot>(protocol, data);
        relay::<multiplayer::Item>(protocol, data);
        relay::<multiplayer::MatchRequest>(protocol, data);
        relay::<multiplayer::MatchEvent>(protocol, data);
    }
}

fn relay<T: Serialize + DeserializeOwned + Debug>(from: Protocol, data: &[u8]) {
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
