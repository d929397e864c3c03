//! The game's values that the generator sends, and the reading of those that come back.

use std::{collections::BTreeMap, sync::LazyLock};

use memchr::memmem::FinderRev;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Event, Protocol};

pub const ONLINE: u8 = 2;
pub const NO_ARGUMENTS: [(); 0] = [];
pub const NO_SCORE_TOKEN: Option<u64> = None;
/// What the game gathers in the 200 ms between two bundles.
pub const USUAL_FRAMES: usize = 14;

/// The time of each bundle's last frame, by which a watcher knows that it has the whole bundle.
const LAST_FRAME_TIME: f64 = 91_234.5;

pub fn playing(protocol: Protocol) -> Value {
    match protocol {
        Protocol::Json => {
            json!({"beatmapId": 75, "rulesetId": 0, "mods": [], "state": 1, "maximumStatistics": {}})
        }
        _ => json!([75, 0, [], 1, {}]),
    }
}

/// An activity. Its beatmap's id carries `serial`, by which a receiver tells changes apart.
pub fn in_solo_game(protocol: Protocol, serial: u64) -> Value {
    const TITLE: &str = "An Artist - A Song With a Fairly Long Title (Extended Mix) [Insane]";
    const VERB: &str = "Clicking circles";
    match protocol {
        Protocol::Json => json!({
            "type": "InSoloGame",
            "beatmapId": serial,
            "beatmapDisplayTitle": TITLE,
            "rulesetId": 0,
            "rulesetPlayingVerb": VERB,
        }),
        _ => json!([12, [serial, TITLE, 0, VERB]]),
    }
}

/// The user and the serial number in an event of presence. A user who has left has no number.
pub fn presence(protocol: Protocol, event: &Event) -> Option<(u64, Option<u64>)> {
    let (nil, before_serial): (&[u8], &[u8]) = match protocol {
        Protocol::Json => (b",null", br#""beatmapId":"#),
        _ => (&[0xc0], &[0x92, 0x92, 12, 0x94]),
    };
    let mut rest = &event.arguments[..];
    let user = protocol.integer(&mut rest)?;
    if rest.starts_with(nil) {
        return Some((user, None));
    }
    let mut places = rest.windows(before_serial.len());
    rest = &rest[places.position(|bytes| bytes == before_serial)? + before_serial.len()..];
    Some((user, Some(protocol.integer(&mut rest)?)))
}

#[derive(Serialize)]
pub struct Bundle {
    header: Header,
    frames: Vec<Frame>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    total_score: u64,
    accuracy: f64,
    combo: u32,
    max_combo: u32,
    statistics: BTreeMap<u8, u32>,
    score_processor_statistics: ScoreProcessorStatistics,
    #[serde(serialize_with = "unset_time")]
    received_time: (),
    mods: [(); 0],
    total_score_without_mods: u64,
    pauses: [u32; 0],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ScoreProcessorStatistics {
    base_score: f64,
    maximum_base_score: f64,
    accuracy_judgement_count: u32,
    combo_portion: f64,
    bonus_portion: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Frame {
    time: f64,
    mouse_x: f32,
    mouse_y: f32,
    button_state: u8,
}

fn unset_time<S: Serializer>(_: &(), serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    #[serde(rename = "_ExtStruct")]
    struct Extension((i8, &'static serde_bytes::Bytes));
    const YEAR_ONE: &[u8] = b"\0\0\0\0\xff\xff\xff\xf1\x88\x6e\x09\0";

    if serializer.is_human_readable() {
        serializer.serialize_str("0001-01-01T00:00:00+00:00")
    } else {
        (Extension((-1, serde_bytes::Bytes::new(YEAR_ONE))), 0).serialize(serializer)
    }
}

impl Bundle {
    /// The score carries `serial`, the bundle's place in its player's stream.
    pub fn new(serial: u64, frames: usize) -> Self {
        let frame = |before_last: usize| Frame {
            time: LAST_FRAME_TIME - 16.5 * before_last as f64,
            mouse_x: 256.25 + before_last as f32,
            mouse_y: 192.75 + before_last as f32,
            button_state: before_last as u8 % 2,
        };
        Self {
            header: Header {
                total_score: serial,
                accuracy: 0.9875,
                combo: 212,
                max_combo: 340,
                statistics: [(1, 2), (2, 1), (3, 14), (5, 420), (10, 96)].into(),
                score_processor_statistics: ScoreProcessorStatistics {
                    base_score: 127_450.5,
                    maximum_base_score: 131_100.5,
                    accuracy_judgement_count: 533,
                    combo_portion: 1_534_210.25,
                    bonus_portion: 120.5,
                },
                received_time: (),
                mods: [],
                total_score_without_mods: 612_345,
                pauses: [],
            },
            frames: (0..frames).rev().map(frame).collect(),
        }
    }
}

/// The player and the serial number in a `UserSentFrames`, if its bundle is whole.
pub fn relayed(protocol: Protocol, event: &Event) -> Option<(u64, u64)> {
    static LAST_FRAME: LazyLock<[FinderRev; 2]> = LazyLock::new(|| {
        [
            FinderRev::new(&LAST_FRAME_TIME.to_string()).into_owned(),
            FinderRev::new(&LAST_FRAME_TIME.to_be_bytes()).into_owned(),
        ]
    });
    let (before_score, last_frame): (&[u8], _) = match protocol {
        Protocol::Json => (br#",{"header":{"totalScore":"#, &LAST_FRAME[0]),
        _ => (&[0x92, 0x9a], &LAST_FRAME[1]),
    };

    let mut rest = &event.arguments[..];
    let player = protocol.integer(&mut rest)?;
    rest = rest.strip_prefix(before_score)?;
    let serial = protocol.integer(&mut rest)?;
    last_frame.rfind(rest).map(|_| (player, serial))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::{Message, websocket};

    fn sent(protocol: Protocol, bundle: &Bundle) -> Event {
        let frame = protocol.call(None, "UserSentFrames", (13, bundle));
        let (_, mut stream) = websocket::take(&mut frame[..].into()).unwrap();
        match protocol.read(protocol.take(&mut stream).unwrap()) {
            Ok(Message::Event(event)) => event,
            _ => panic!("not an event"),
        }
    }

    #[test]
    fn only_a_whole_bundle_counts_as_relayed() {
        for protocol in [Protocol::Json, Protocol::MessagePack] {
            let mut bundle = Bundle::new(300, USUAL_FRAMES);
            assert_eq!(relayed(protocol, &sent(protocol, &bundle)), Some((13, 300)));

            bundle.frames.pop();
            assert_eq!(relayed(protocol, &sent(protocol, &bundle)), None);
        }
    }
}
