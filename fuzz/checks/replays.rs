//! A play's track, from its hand-over between nodes to its file, and where that is stored.

use std::time::Duration;

use jiff::Timestamp;
use rusty_s3::S3Action;

use super::osr::Replay;
use super::{Budget, Storage, Track, Variables};
use crate::encoding::Protocol::{Json, MessagePack};
use crate::encoding::{Layout, from_slice, to_vec};

/// The input is a track in either protocol, or lines of `NAME=VALUE`.
pub fn replays(data: &[u8]) {
    if let Ok(track) = from_slice(MessagePack, data).or_else(|_| from_slice(Json, data)) {
        finish(track);
    }
    let text = String::from_utf8_lossy(data);
    let variables = Variables::from_iter(text.lines().filter_map(|line| line.split_once('=')));
    if let Ok(Storage::S3(bucket, credentials)) = Storage::new(&variables) {
        let upload = bucket.put_object(Some(&credentials), "1");
        _ = upload.sign(Duration::from_secs(1));
    }
}

fn finish(track: Track) {
    let left = to_vec(MessagePack, Layout::Named, &track).unwrap();
    let earlier: Track = from_slice(MessagePack, &left).unwrap();
    assert_eq!(to_vec(MessagePack, Layout::Named, &earlier).unwrap(), left);

    let budget = Budget::new(1 << 20);
    let mut whole = earlier.followed_by(track, &budget);
    if let Some((setup, header)) = whole.setup.take().zip(whole.header.take()) {
        let replay = Replay {
            setup,
            header,
            user: 13,
            score: 1,
            client_version: String::new(),
            beatmap_format: 4,
            date: Timestamp::UNIX_EPOCH,
        };
        replay.encode(whole.frames()).unwrap();
    }
    drop(whole);
    assert_eq!(budget.gauge.get(), 0);
}
