//! Carries out what a ranked match needs done: finding scores, storing ratings, telling the queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::{RoomEntity, RoomMembers, now};
use crate::osu::BackendError;
use crate::osu::multiplayer::{
    matchmaking::QueueCommand,
    matchmaking::store::{MatchKey, RankedStore, RankedWrite},
    room::Input,
    room::ranked::{Findings, Round, STORE_PATIENCE, Task},
};

/// The game submits its score to the website, a moment before it reports the end of its play.
const SCORE_POLL: Duration = Duration::from_secs(1);
/// A score is missing once this many reads in a row have been answered without it.
const SCORE_READS: usize = 10;

/// What a match has had done. After a crash it is all done again, which the store allows.
#[derive(Serialize, Deserialize)]
pub(super) struct TaskLog {
    key: MatchKey,
    tasks: Vec<Task>,
    /// Whether the queue has heard the result, which follows any forfeit. It is not told again,
    /// since that would start the ban and the wait for a rematch anew.
    #[serde(default)]
    is_reported: bool,
}

impl TaskLog {
    pub fn new(key: MatchKey) -> Self {
        Self {
            key,
            tasks: Vec::new(),
            is_reported: false,
        }
    }
}

impl RoomEntity {
    pub(super) fn carry_out_tasks(&mut self, members: &mut RoomMembers<'_>) {
        for task in self.state.room.take_tasks() {
            self.start_task(task.clone(), members);
            if let Some(log) = &mut self.state.ranked {
                log.tasks.push(task);
            }
        }
        if let Some(matchmaking) = self.matchmaking.as_ref().filter(|_| !self.reads_scores)
            && let Some(round) = self.state.room.round_to_score()
        {
            let store = matchmaking.store.clone();
            self.reads_scores = true;
            members.spawn(
                async move {
                    timeout(STORE_PATIENCE, find_scores(&*store, &round))
                        .await
                        .ok()
                },
                |entity: &mut Self, found, members| {
                    entity.reads_scores = false;
                    drop(entity.step(Input::Scores(found), now(), members));
                },
            );
        }
    }

    pub(super) fn repeat_tasks(&self, members: &mut RoomMembers<'_>) {
        for task in self.state.ranked.iter().flat_map(|log| &log.tasks) {
            self.start_task(task.clone(), members);
        }
    }

    /// A task begins once its step is saved, and the room's next commit does not wait for its end.
    fn start_task(&self, task: Task, members: &mut RoomMembers<'_>) {
        let (Some(matchmaking), Some(log)) = (self.matchmaking.clone(), &self.state.ranked) else {
            return;
        };
        let (key, server) = (log.key, members.server().clone());
        let (heard, on_heard) = oneshot::channel::<()>();
        let news = match &task {
            _ if log.is_reported => None,
            Task::Store(RankedWrite::Settle(settlement)) => {
                members.spawn(on_heard, |entity: &mut Self, heard: Result<(), _>, _| {
                    if let Some(log) = &mut entity.state.ranked {
                        log.is_reported = heard.is_ok();
                    }
                });
                Some(QueueCommand::Settled(key.room, settlement.clone()))
            }
            Task::Ban(user) => Some(QueueCommand::Forfeited(*user)),
            _ => None,
        };
        members.write(async move {
            if let Some(news) = news {
                matchmaking.report(&server, news, heard);
            }
            match task {
                Task::Store(write) => matchmaking.store.write(key, write),
                Task::Ban(_) => {}
                Task::Void(cause) => {
                    log::warn!(
                        "the match in room {} is void and unrated: {cause}",
                        key.room
                    );
                }
            }
            Ok(())
        });
    }
}

/// Reads until the store has answered. A read that fails says nothing about the scores.
async fn find_scores(store: &dyn RankedStore, round: &Round) -> Findings {
    let mut was_interrupted = false;
    loop {
        match poll_scores(store, round, was_interrupted).await {
            Ok(found) => return found,
            Err(_) if was_interrupted => {}
            Err(error) => log::warn!("cannot read the scores of item {}: {error}", round.item),
        }
        was_interrupted = true;
        sleep(SCORE_POLL).await;
    }
}

async fn poll_scores(
    store: &dyn RankedStore,
    round: &Round,
    was_interrupted: bool,
) -> Result<Findings, BackendError> {
    let mut scores = store.scores(round.item).await?;
    for _ in 1..SCORE_READS {
        if scores.iter().any(|(user, _)| *user != scores[0].0) {
            break;
        }
        sleep(SCORE_POLL).await;
        scores = store.scores(round.item).await?;
    }
    Ok(Findings {
        scores,
        beatmap_rating: store.beatmap_rating(round.pool, &round.face).await?,
        was_interrupted: was_interrupted || store.was_away_since(round.began),
    })
}
