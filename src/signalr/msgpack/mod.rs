//! MessagePack for serde.
//!
//! Unlike rmp-serde, it skips the surplus fields of a newer peer's record, reads and writes a
//! [`FlatMap`](super::FlatMap), and hands over a value's own bytes. An enum is its variant's name,
//! or a map from that name to the contents. As in JSON, `Some(None)` and `Some(())` read as `None`.

mod check;
mod decode;
mod encode;
mod envelope;
mod token;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{DecodeError, EncodeError, Layout, MAX_DEPTH};
pub(super) use check::{Keys, date_time, timestamp};
pub(super) use decode::Decoder;
pub(super) use encode::{append, to_readable_vec};
pub(super) use envelope::parse_message;
pub(super) use token::{Buffer, Header, Token};

/// Names of newtype structs that mark values outside serde's data model, for this encoder and
/// decoder to treat specially.
pub(super) mod special {
    /// The bytes inside are one whole value: checked when read, and written as they are.
    pub(crate) const RAW: &str = "$oneseat::RawValue";
    /// The bytes inside are one whole extension value, of any kind.
    pub(crate) const EXTENSION: &str = "$oneseat::Extension";
    /// The map inside has an array's header.
    pub(crate) const FLAT_MAP: &str = "$oneseat::FlatMap";
}

pub(crate) fn to_vec(
    value: &(impl Serialize + ?Sized),
    layout: Layout,
) -> Result<Vec<u8>, EncodeError> {
    // Most values fit, which spares the buffer growing four times.
    let mut out = Buffer::with_capacity(128);
    append(&mut out, value, layout)?;
    Ok(out.into_vec())
}

/// Decodes the one value that fills `bytes`.
pub(crate) fn from_slice<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    Decoder::read_all(bytes, MAX_DEPTH, |decoder| T::deserialize(decoder))
}
