//! A map that refuses a repeated key, as the game's decoder does.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, MapAccess, Visitor},
};

/// Entries with distinct keys, in the order in which they came.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct UniqueMap<K, V>(Vec<(K, V)>);

impl<K, V> UniqueMap<K, V> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.0.iter()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }
}

impl<K: Ord, V> UniqueMap<K, V> {
    fn repeats_a_key(&self) -> bool {
        if self.keys().is_sorted_by(|one, next| one < next) {
            return false;
        }
        let mut keys: Vec<_> = self.keys().collect();
        keys.sort_unstable();
        keys.dedup();
        keys.len() < self.0.len()
    }
}

impl<K: Serialize, V: Serialize> Serialize for UniqueMap<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for UniqueMap<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = Self(deserializer.deserialize_map(Entries(PhantomData))?);
        if map.repeats_a_key() {
            return Err(D::Error::custom("a map repeats a key"));
        }
        Ok(map)
    }
}

struct Entries<K, V>(PhantomData<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Entries<K, V> {
    type Value = Vec<(K, V)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
