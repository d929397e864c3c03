//! `--redis-url`, and what nodes send each other and keep in Redis.

use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::format::{self, Envelope};
use super::{Connector, client};
use crate::auth::denylist::Subject;
use crate::delivery::groups::Pin;
use crate::rules::ids::ConnectionId;
use crate::rules::ownership::Ownership;
use crate::{ClusterConfig, Config};

pub fn redis_url(text: &str) {
    static DEFAULTS: LazyLock<ClusterConfig> = LazyLock::new(|| Config::default().cluster);

    let address = |url: String| {
        let mut config = DEFAULTS.clone();
        config.redis_url = Some(url);
        Some(client(&config).ok()??.address())
    };
    address(text.into());
    // The address is logged, so no part of a password may end up there.
    for url in [
        format!("redis://user:{text}@db:1"),
        format!("redis+sentinel://user:{text}@db:1/name"),
    ] {
        assert!(address(url).is_none_or(|it| it == "db:1"));
    }
}

/// An input that is JSON stands for the same value in MessagePack, so that seeds can be read.
pub fn cluster(data: &[u8]) {
    let json = serde_json::from_slice::<Value>(data);
    let bytes = json.map_or_else(|_| data.to_vec(), |value| format::encode(&value));

    relay::<Envelope>(&bytes);
    relay::<(u64, ConnectionId, Option<Pin>)>(&bytes);
    relay::<(u64, Ownership)>(&bytes);
    format::parse_node(data);
    Subject::from_name(&String::from_utf8_lossy(data));
}

fn relay<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let sent = format::encode(&format::decode::<T>(bytes).ok()?);
    let received = format::decode(&sent).unwrap();
    assert_eq!(format::encode(&received), sent);
    Some(received)
}
