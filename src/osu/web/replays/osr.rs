//! Writes a play as the game's `.osr` file. Numbers are little-endian, and a block is a length and
//! then LZMA with its 13-byte header.

use std::fmt::Write as _;
use std::io::{self, Write};

use jiff::Timestamp;
use lzma_rust2::{LzmaOptions, LzmaWriter};
use md5::{Digest, Md5};
use serde_json::json;

use super::scoring::{self, Counts};
use super::track::Frame;
use crate::osu::recordings::PlaySetup;
use crate::osu::web::rooms::tables::mods_to_value;
use crate::osu::wire::ApiMod;
use crate::osu::wire::spectator::FrameHeader;

/// With this version a game works out the total again, with its own multipliers for mods. So the
/// file suits older and newer games alike.
const VERSION: i32 = 30_000_016;

/// The start of 1970 in .NET's ticks, of which a second has ten million.
const UNIX_EPOCH_TICKS: i64 = 621_355_968_000_000_000;

/// A finished play, and what osu-web knows of it.
pub(super) struct Replay {
    pub setup: PlaySetup,
    pub header: FrameHeader,
    pub user: i32,
    pub score: i64,
    pub client_version: String,
    /// The version of the beatmap's file format.
    pub beatmap_format: i32,
    pub date: Timestamp,
}

impl Replay {
    /// The file. This compresses, so it must not run on a thread that serves connections.
    pub fn encode(&self, frames: impl Iterator<Item = Frame>) -> io::Result<Vec<u8>> {
        let Self { setup, header, .. } = self;
        let (ruleset, counts) = (setup.ruleset, Counts::of(header));
        let hash = Md5::digest(format!("lazer-{}-{}", setup.username, self.date));
        let hash = format!("{:032x}", u128::from_be_bytes(hash.into()));
        let is_full_combo =
            i64::from(header.max_combo) == Counts(Some(&setup.maximum_statistics)).combo();

        let mut file = vec![ruleset as u8];
        file.extend(VERSION.to_le_bytes());
        for text in [&setup.checksum, &setup.username, &hash] {
            write_string(&mut file, text);
        }
        file.extend(counts.legacy(ruleset).map(u16::to_le_bytes).as_flattened());
        file.extend((header.total_score as i32).to_le_bytes());
        file.extend((header.max_combo as u16).to_le_bytes());
        file.push(is_full_combo.into());
        file.extend(scoring::mod_bits(ruleset, self.mods()).to_le_bytes());
        // The graph of the player's health.
        write_string(&mut file, "");
        file.extend((self.date.as_second() * 10_000_000 + UNIX_EPOCH_TICKS).to_le_bytes());
        write_block(&mut file, &self.frames_text(frames))?;
        // The score's id in the older system of scores, where it has none.
        file.extend((-1_i64).to_le_bytes());
        write_block(&mut file, &self.score_json())?;
        Ok(file)
    }

    fn mods(&self) -> &[ApiMod] {
        self.header.mods.as_deref().unwrap_or_default()
    }

    fn frames_text(&self, frames: impl Iterator<Item = Frame>) -> String {
        // The game plays the oldest beatmaps 24 ms late, and adds that to a replay as it reads it.
        let offset = if self.beatmap_format < 5 { 24 } else { 0 };
        // The game rejects a whole file for one coordinate beyond these. Mania's x is its keys.
        let max_y = 131_072.0;
        let max_x = if self.setup.ruleset == scoring::MANIA {
            1_048_575.0
        } else {
            max_y
        };
        let within = |value: f32, max: f32| {
            if value.is_nan() {
                0.0
            } else {
                value.clamp(-max, max)
            }
        };

        let (mut text, mut previous) = (String::new(), 0);
        for Frame {
            time,
            x,
            y,
            buttons,
        } in frames
        {
            // At this size, the difference of any two times fits the 32 bits that the game reads.
            let time = time.clamp(-1_000_000_000, 1_000_000_000) - offset;
            let (x, y) = (within(x, max_x), within(y, max_y));
            let _ = write!(text, "{}|{x}|{y}|{buttons},", time - previous);
            previous = time;
        }
        text + "-12345|0|0|0"
    }

    fn score_json(&self) -> String {
        let Self { setup, header, .. } = self;
        let counts = Counts::of(header);
        let mut score = json!({
            "online_id": self.score,
            "user_id": self.user,
            "mods": mods_to_value(self.mods()),
            "statistics": counts.named(),
            "maximum_statistics": Counts(Some(&setup.maximum_statistics)).named(),
            "client_version": self.client_version,
            "rank": scoring::rank(setup.ruleset, header.accuracy.0, counts, self.mods()),
            "pauses": header.pauses.as_deref().unwrap_or_default(),
        });
        if let Some(total @ 1..) = header.total_score_without_mods {
            score["total_score_without_mods"] = total.into();
        }
        escape_to_ascii(&score.to_string())
    }
}

/// The game reads the JSON as ASCII.
fn escape_to_ascii(json: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

/// Writes a marker, the length in groups of seven bits, and the text.
fn write_string(file: &mut Vec<u8>, text: &str) {
    file.push(0x0b);
    let mut length = text.len();
    while length >= 0x80 {
        file.push(length as u8 | 0x80);
        length >>= 7;
    }
    file.push(length as u8);
    file.extend(text.as_bytes());
}

fn write_block(file: &mut Vec<u8>, text: &str) -> io::Result<()> {
    // This preset has the dictionary of 2 MiB that the game's own files have.
    let options = LzmaOptions::with_preset(2);
    let mut writer = LzmaWriter::new_use_header(Vec::new(), &options, Some(text.len() as u64))?;
    writer.write_all(text.as_bytes())?;
    let block = writer.finish()?;
    file.extend((block.len() as i32).to_le_bytes());
    file.extend(block);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::encoding::{Protocol, from_slice};

    fn replay(ruleset: i32, beatmap_format: i32) -> Replay {
        Replay {
            setup: PlaySetup {
                ruleset,
                ..PlaySetup::default()
            },
            header: FrameHeader::default(),
            user: 7,
            score: 456,
            client_version: String::new(),
            beatmap_format,
            date: Timestamp::UNIX_EPOCH,
        }
    }

    #[test]
    fn frames_are_deltas_with_coordinates_that_the_game_accepts() {
        let frames = [
            (100, 0.1, 192.0),
            (90, f32::NAN, -1e9),
            (i32::MAX, 500_000.0, 0.0),
        ];
        let text = |ruleset, format| {
            let frames = frames.map(|(time, x, y)| Frame {
                time,
                x,
                y,
                buttons: 5,
            });
            replay(ruleset, format).frames_text(frames.into_iter())
        };
        let middle = "|0.1|192|5,-10|0|-131072|5,999999910|";
        assert_eq!(text(0, 5), format!("100{middle}131072|0|5,-12345|0|0|0"));
        assert_eq!(text(3, 4), format!("76{middle}500000|0|5,-12345|0|0|0"));
    }

    #[test]
    fn the_json_is_ascii_has_no_null_and_keeps_a_settings_digits() {
        let mut replay = replay(0, 14);
        let packed = b"\x92\xa2DT\x91\xa2\xc3\xa9\xca\x3f\x8c\xcc\xcd";
        replay.header.mods = Some(vec![from_slice(Protocol::MessagePack, packed).unwrap()]);
        replay.header.total_score_without_mods = Some(0);
        let text = replay.score_json();
        assert!(text.is_ascii());
        let expected = json!({
            "online_id": 456, "user_id": 7, "client_version": "", "rank": "D", "pauses": [],
            "mods": [{"acronym": "DT", "settings": {"é": 1.1}}],
            "statistics": {}, "maximum_statistics": {},
        });
        assert_eq!(text.parse::<Value>().unwrap(), expected);
    }

    #[test]
    fn a_long_strings_length_takes_two_bytes() {
        let mut file = Vec::new();
        write_string(&mut file, &"é".repeat(150));
        assert_eq!((&file[..3], file.len()), (&[0x0b, 0xac, 0x02][..], 303));
    }
}
