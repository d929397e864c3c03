//! The ids of users, client instances, connections, entities and nodes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::display::Base64Display;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};

/// A user: the token's `sub`, as opaque text. The number 13 and the string `"13"` are one user.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UserId(SmolStr);

impl UserId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for UserId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

/// Text stays as it is, and a number is written in decimal.
macro_rules! user_id_from {
    ($($source:ty),*) => {$(
        impl From<$source> for UserId {
            fn from(id: $source) -> Self {
                Self(id.to_smolstr())
            }
        }
    )*};
}

user_id_from!(String, &String, i32, i64, u32, u64);

impl From<UserId> for String {
    fn from(id: UserId) -> Self {
        id.to_string()
    }
}

impl AsRef<str> for UserId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for UserId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Names an entity. Ids are unique in a cluster, and small enough for a JavaScript number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EntityId(pub u64);

impl From<u64> for EntityId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

impl From<EntityId> for u64 {
    fn from(id: EntityId) -> Self {
        id.0
    }
}

impl fmt::Display for EntityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl EntityId {
    /// The id that stands for a name, such as `queue` or `guild:7`, on every node and in every
    /// release. It is a 52-bit hash, in a range that the server's own ids do not reach.
    pub const fn named(name: &str) -> Self {
        // FNV-1a, written out because no hasher can run in a constant.
        let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, name.as_bytes());
        while let [byte, later @ ..] = rest {
            hash = (hash ^ *byte as u64).wrapping_mul(0x0100_0000_01b3);
            rest = later;
        }
        Self((1 << 52) + ((hash ^ (hash >> 52)) % (1 << 52)))
    }
}

/// One running copy of a game.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct InstanceId(Arc<str>);

impl InstanceId {
    /// Stands for the instance that has yet to take a reserved seat. No client has an empty id.
    pub fn nobody() -> Self {
        Self("".into())
    }

    pub fn is_nobody(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<&str> for InstanceId {
    /// GUIDs compare in any case; other ids compare exactly.
    fn from(id: &str) -> Self {
        let bare = id.trim_start_matches('{').trim_end_matches('}');
        let digits = || bare.bytes().filter(|byte| *byte != b'-');
        if digits().count() == 32 && digits().all(|byte| byte.is_ascii_hexdigit()) {
            Self(id.to_ascii_lowercase().into())
        } else {
            Self(id.into())
        }
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A hub's name, as it appears in logs.
pub(crate) type HubName = Arc<str>;

/// Stands for one token without revealing it.
pub(crate) type Fingerprint = u64;

/// Microseconds since the Unix epoch. One node never gives the same stamp twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Stamp(pub u64);

impl Stamp {
    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// One server among those of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct NodeId(pub u64);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One client's connection to one hub. Ids order by age, and name the node that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ConnectionId {
    pub opened: Stamp,
    pub node: NodeId,
}

impl fmt::Display for ConnectionId {
    /// 22 characters of base64url, the part that changes fastest first.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = [self.opened.0.to_le_bytes(), self.node.0.to_le_bytes()];
        Base64Display::new(bytes.as_flattened(), &URL_SAFE_NO_PAD).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_guids_compare_in_any_case() {
        let same = |id: &str| InstanceId::from(id) == InstanceId::from(&*id.to_lowercase());
        assert!(same("0F8FAD5B-D9CB-469F-A165-70867728950E"));
        assert!(same("{0F8FAD5B-D9CB-469F-A165-70867728950E}"));
        assert!(same("0F8FAD5BD9CB469FA16570867728950E"));
        assert!(!same("ABCDEF"));
        assert!(!same("ZF8FAD5B-D9CB-469F-A165-70867728950E"));
    }

    #[test]
    fn a_name_has_the_same_id_in_every_release() {
        // The FNV-1a hash of "foobar" is 0x85944171f73967e8.
        assert_eq!(EntityId::named("foobar").0, 0x14_4171_f739_67e8 ^ 0x859);
    }

    #[test]
    fn ids_print_as_logs_show_them() {
        let (opened, node) = (Stamp(1), NodeId(0xab));
        let connection = ConnectionId { opened, node };
        assert_eq!(connection.to_string(), "AQAAAAAAAACrAAAAAAAAAA");
        assert_eq!(node.to_string(), "00000000000000ab");
        assert_eq!(UserId::from("13").to_string(), "13");
        assert_eq!(UserId::from(13).as_str(), "13");
        assert_eq!(UserId::from(String::from("13")), UserId::from(13_u64));
        assert_eq!(EntityId::from(7).to_string(), "7");
        assert_eq!(u64::from(EntityId(7)), 7);
        assert_eq!(String::from(UserId::from(13)), "13");
        assert_eq!(UserId::from(13).as_ref(), "13");
        assert_eq!(InstanceId::from("phone").to_string(), "phone");
    }
}
