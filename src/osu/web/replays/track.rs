//! What has been recorded of a play, in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use prometheus_client::metrics::gauge::Gauge;
use serde::{Deserialize, Serialize};

use super::scoring::Counts;
use crate::osu::recordings::PlaySetup;
use crate::osu::wire::spectator::{FrameHeader, ReplayFrame};

/// A frame is four numbers of four bytes: its time, x, y and buttons.
const FRAME_BYTES: usize = 16;

/// A track grows by this much at a time. Doubling would waste up to half of its memory.
const GROWTH_BYTES: usize = 16 * 1024;

/// The most that one play's frames may take: about two hours of them.
const MAX_PLAY_BYTES: usize = 8 * 1024 * 1024;

/// Up to this time in a beatmap, even a play's first frames may come with a judgement.
const OPENING_MILLISECONDS: i32 = 3000;

/// The memory that all tracks of a node share.
pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
    pub gauge: Gauge,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            gauge: Gauge::default(),
        })
    }
}

/// A track's share of the [`Budget`], which it gives back when dropped.
struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Share {
    fn grow_to(&mut self, bytes: usize) -> Result<(), Loss> {
        let (budget, more) = (&self.budget, bytes - self.bytes);
        let take = |used| Some(used + more).filter(|&total| total <= budget.limit);
        let taken = budget.used.try_update(Relaxed, Relaxed, take);
        taken.map_err(|_| Loss::NoMemory)?;
        budget.gauge.inc_by(more as i64);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
        self.budget.gauge.dec_by(self.bytes as i64);
    }
}

/// Why a track lacks frames. It then keeps none, since a part must not pass for the whole play.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Loss {
    #[error("its frames took more than {} MiB", MAX_PLAY_BYTES >> 20)]
    TooLong,
    #[error("recordings had used up REPLAY_MEMORY_MB")]
    NoMemory,
    #[error("its frames from before a reconnect are gone")]
    Gap,
    #[error("osu-web's Redis stayed away, and it may have begun on another server")]
    Unsure,
}

/// A frame as a replay holds it.
#[derive(Debug, PartialEq)]
pub(super) struct Frame {
    /// In whole milliseconds.
    pub time: i32,
    pub x: f32,
    pub y: f32,
    pub buttons: i32,
}

/// A play's frames, with its latest totals. It is serialised to pass from one node to another.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Track {
    /// The random ids of the play's stretches that this covers. Each connection records one.
    pub stretches: Vec<u64>,
    pub setup: Option<PlaySetup>,
    pub header: Option<FrameHeader>,
    pub loss: Option<Loss>,
    /// Whether anything had been judged by the first frames, once there are any.
    began_judged: Option<bool>,
    #[serde(with = "serde_bytes")]
    frames: Vec<u8>,
    #[serde(skip)]
    share: Option<Share>,
}

impl Track {
    pub fn new(stretches: Vec<u64>) -> Self {
        Self {
            stretches,
            ..Self::default()
        }
    }

    pub fn lost(stretches: Vec<u64>, loss: Loss) -> Self {
        let mut track = Self::new(stretches);
        track.lose(loss);
        track
    }

    /// The game sends its first frames before the first judgement. So if this is true, the play
    /// may have begun before the track.
    pub fn has_earlier_judgements(&self) -> bool {
        self.began_judged == Some(true)
    }

    /// Whether the frames themselves show that the play began before the track. That also finds a
    /// beginning of which Redis has never heard, such as one on osu!'s own server.
    pub fn lacks_its_beginning(&self) -> bool {
        let first = self.frames().next();
        self.has_earlier_judgements() && first.is_some_and(|it| it.time > OPENING_MILLISECONDS)
    }

    /// Takes a newer header. An older game leaves out the last two fields, which then stay.
    pub fn set_header(&mut self, mut new: FrameHeader) {
        if let Some(old) = self.header.take() {
            let total = new.total_score_without_mods;
            new.total_score_without_mods = total.or(old.total_score_without_mods);
            new.pauses = new.pauses.or(old.pauses);
        }
        self.header = Some(new);
    }

    pub fn add_frames(&mut self, frames: &[ReplayFrame], budget: &Arc<Budget>) {
        if self.began_judged.is_none() && !frames.is_empty() {
            let counts = self.header.as_ref().map(|it| Counts::of(it).named());
            self.began_judged = Some(counts.is_some_and(|it| !it.is_empty()));
        }
        if self.make_room(frames.len() * FRAME_BYTES, budget) {
            for frame in frames {
                let fields = [
                    (frame.time.0.round_ties_even() as i32).to_le_bytes(),
                    frame.mouse_x.unwrap_or_default().to_le_bytes(),
                    frame.mouse_y.unwrap_or_default().to_le_bytes(),
                    frame.button_state.to_le_bytes(),
                ];
                self.frames.extend_from_slice(fields.as_flattened());
            }
        }
    }

    /// Appends what a later connection recorded of the same play.
    pub fn followed_by(mut self, later: Self, budget: &Arc<Budget>) -> Self {
        self.stretches.extend(later.stretches);
        self.setup = self.setup.or(later.setup);
        self.began_judged = self.began_judged.or(later.began_judged);
        if let Some(header) = later.header {
            self.set_header(header);
        }
        if let Some(loss) = later.loss {
            self.lose(loss);
        }
        drop(later.share);
        if self.make_room(later.frames.len(), budget) {
            self.frames.extend_from_slice(&later.frames);
        }
        self
    }

    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        let (frames, _) = self.frames.as_chunks().0.as_chunks();
        frames.iter().map(|&[time, x, y, buttons]| Frame {
            time: i32::from_le_bytes(time),
            x: f32::from_le_bytes(x),
            y: f32::from_le_bytes(y),
            buttons: i32::from_le_bytes(buttons),
        })
    }

    pub fn lose(&mut self, loss: Loss) {
        self.loss.get_or_insert(loss);
        (self.frames, self.share) = (Vec::new(), None);
    }

    /// Makes room for `more` bytes and counts the whole track against the budget, or else loses
    /// the frames. Returns whether there is room.
    pub fn make_room(&mut self, more: usize, budget: &Arc<Budget>) -> bool {
        if self.loss.is_none()
            && let Err(loss) = self.grow_to(self.frames.len() + more, budget)
        {
            self.lose(loss);
        }
        self.loss.is_none()
    }

    fn grow_to(&mut self, needed: usize, budget: &Arc<Budget>) -> Result<(), Loss> {
        if needed > MAX_PLAY_BYTES {
            return Err(Loss::TooLong);
        }
        let share = self.share.get_or_insert_with(|| Share {
            budget: budget.clone(),
            bytes: 0,
        });
        if needed > share.bytes {
            share.grow_to(needed.next_multiple_of(GROWTH_BYTES))?;
            self.frames.reserve_exact(share.bytes - self.frames.len());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn track_of(frames: usize, budget: &Arc<Budget>) -> Track {
        let mut track = Track::default();
        for bundle in vec![ReplayFrame::default(); frames].chunks(14) {
            track.add_frames(bundle, budget);
        }
        track
    }

    #[test]
    fn three_minutes_at_a_hundred_frames_a_second_take_288_kib() {
        let budget = Budget::new(usize::MAX);
        let track = track_of(18_000, &budget);
        assert_eq!(track.frames().count(), 18_000);
        assert_eq!(track.frames.capacity(), 288 * 1024);
        assert_eq!(budget.gauge.get(), 288 * 1024);
    }

    #[test]
    fn a_play_that_is_too_long_keeps_nothing() {
        let budget = Budget::new(usize::MAX);
        let mut track = track_of(MAX_PLAY_BYTES / FRAME_BYTES, &budget);
        assert_eq!(track.loss, None);
        for _ in 0..2 {
            track.add_frames(&[ReplayFrame::default()], &budget);
            assert_eq!(track.loss, Some(Loss::TooLong));
            assert_eq!((track.frames.capacity(), budget.gauge.get()), (0, 0));
        }
    }

    #[test]
    fn a_full_budget_costs_the_play_that_asks_and_no_other() {
        let budget = Budget::new(2 * GROWTH_BYTES);
        let (first, second) = (track_of(10, &budget), track_of(2000, &budget));
        assert_eq!((first.loss, second.loss), (None, Some(Loss::NoMemory)));
        assert_eq!(track_of(10, &budget).loss, None);

        let joined = first.followed_by(second, &budget);
        assert_eq!(joined.loss, Some(Loss::NoMemory));
        assert_eq!(track_of(2000, &budget).loss, None);
    }
}
