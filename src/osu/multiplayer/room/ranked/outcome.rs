//! Damage, forfeits, and how a match is decided.

use super::{FULL_LIFE, Face, Findings, RankedMatch, RankedWrite, Rating, Room, Settlement, Task};
use crate::osu::multiplayer::matchmaking::rate;
use crate::osu::wire::ranked::{DamageInfo, Stage};

/// What every lost round costs beside the difference in score.
const BONUS_DAMAGE: i32 = 50_000;
/// What keeping a round from starting costs, times the room's multiplier.
const DELAY_DAMAGE: f64 = 100_000.0;

impl RankedMatch {
    /// Decides a round by what the store has, or with `None`, could not give. A missing score is 0,
    /// unless the store failed while the player may have been submitting it.
    pub(super) fn handle_findings(&mut self, room: &mut Room, found: Option<Findings>) {
        if !self.awaits_scores {
            return;
        }
        let Some(found) = found else {
            return self.void(room, "a round's scores could not be read");
        };
        let has_score = |user| found.scores.iter().any(|it| it.0 == user);
        let saw_outage = self.saw_outage || found.was_interrupted;
        if saw_outage && !self.pairing.users().into_iter().all(has_score) {
            return self.void(room, "a score is missing after an outage of the database");
        }
        self.score_round(room, &found.scores, found.beatmap_rating);
    }

    fn score_round(&mut self, room: &mut Room, scores: &[(i32, i64)], rating: Rating) {
        let best = |user| {
            scores
                .iter()
                .filter(|it| it.0 == user)
                .map(|it| it.1)
                .max()
                .unwrap_or(0)
        };
        if let Some(card) = self.played.filter(|_| self.pairing.rated && !self.settled) {
            let players = self
                .pairing
                .players
                .map(|(user, rating)| (rating, best(user)));
            let face = Box::new(Face {
                rating,
                ..self.faces[&card].clone()
            });
            let write = RankedWrite::RateBeatmap(self.pairing.pool, face, players);
            self.tasks.push(Task::Store(write));
        }
        self.remove_played_card(room);

        for player in self.state.users.values_mut() {
            player.damage_info = Some(DamageInfo {
                old_life: player.life,
                new_life: player.life,
                multiplier: 1.0,
                ..DamageInfo::default()
            });
        }
        let mut by_score = self.pairing.users();
        by_score.sort_by_key(|user| best(*user));
        let [loser, winner] = by_score;
        if best(winner) > best(loser) {
            self.win_round(winner, best(winner).saturating_sub(best(loser)));
        }
        if self.is_over() {
            self.settle();
        }
        self.enter(room, Stage::Results);
        if let Some(deserter) = self.deserter.take().filter(|_| !self.settled) {
            self.forfeit(room, deserter);
        }
    }

    fn win_round(&mut self, winner: i32, difference: i64) {
        self.round_winner = Some(winner);
        self.player(winner).rounds_won += 1;
        let multiplier = self.state.damage_multiplier + self.player(winner).damage_multiplier;
        let direct_damage = i32::try_from(difference).unwrap_or(i32::MAX);
        let damage =
            ((f64::from(direct_damage) * multiplier).ceil() as i32).saturating_add(BONUS_DAMAGE);

        let loser = self.player(self.opponent_of(winner));
        let old_life = loser.life;
        loser.life = life_after(old_life, damage);
        loser.damage_info = Some(DamageInfo {
            damage,
            raw_damage: direct_damage.saturating_add(BONUS_DAMAGE),
            old_life,
            new_life: loser.life,
            direct_damage,
            multiplier,
            bonus_damage: BONUS_DAMAGE,
        });
    }

    pub(super) fn punish_delay(&mut self, user: i32) {
        let damage = (DELAY_DAMAGE * self.state.damage_multiplier) as i32;
        let player = self.player(user);
        player.life = life_after(player.life, damage);
    }

    pub(super) fn forfeit(&mut self, room: &mut Room, user: i32) {
        if self.pairing.rated {
            self.tasks.push(Task::Ban(user));
        }
        self.player(user).life = 0;
        self.settle();
        self.announce_state(room);
    }

    /// Ends a match that the server cannot carry on, with no winner and no change of rating.
    pub(super) fn void(&mut self, room: &mut Room, cause: &str) {
        if !std::mem::replace(&mut self.settled, true) {
            self.tasks.push(Task::Void(cause.into()));
        }
        self.enter(room, Stage::Ended);
    }

    pub(super) fn is_over(&self) -> bool {
        let mut players = self.state.users.values();
        players.clone().any(|player| player.life == 0)
            || (self.deck.is_empty() && players.all(|player| player.hand.is_empty()))
    }

    /// Decides the match, unless that was done before or it never began.
    pub(super) fn settle(&mut self) {
        if std::mem::replace(&mut self.settled, true) || self.state.current_round == 0 {
            return;
        }
        let players = self.pairing.users();
        let lives = players.map(|user| i64::from(self.player(user).life));
        if lives[0] != lives[1] {
            self.state.winning_user_id = Some(players[usize::from(lives[1] > lives[0])]);
        }
        if self.pairing.rated {
            let after = rate([0, 1].map(|index| (self.pairing.players[index].1, lives[index])));
            for (user, rating) in players.into_iter().zip(after) {
                self.player(user).rating_after = rating.shown();
            }
        }
        let (pairing, state) = (self.pairing, self.state.clone());
        let write = RankedWrite::Settle(Settlement { pairing, state });
        self.tasks.push(Task::Store(write));
    }
}

/// No single blow takes a full life.
fn life_after(life: i32, damage: i32) -> i32 {
    (life - damage).max(i32::from(life == FULL_LIFE))
}
