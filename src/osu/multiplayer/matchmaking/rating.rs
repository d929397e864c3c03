//! Ratings, by Weng and Lin's Plackett-Luce update with one player to a team.

use serde::{Deserialize, Serialize};

/// How much uncertainty each contest adds before it is rated. The model's β is 0 and its γ is 1.
const TAU: f64 = 15.0;
/// The least share of its variance that a rating keeps.
const KAPPA: f64 = 0.0001;

/// A skill and its uncertainty. The field names are those that osu-web stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rating {
    pub mu: f64,
    pub sig: f64,
}

impl Rating {
    /// A player's first rating, from their performance points.
    pub fn of_player(pp: f64) -> Self {
        Self::first(600.0 * (pp.max(0.0) + 4000.0).ln() - 4000.0)
    }

    /// A beatmap's first rating.
    pub fn of_beatmap(stars: f64) -> Self {
        Self::first((800.0 + 500.0 * ((0.16 * stars).exp() - 1.0)).round())
    }

    fn first(mu: f64) -> Self {
        Self { mu, sig: 150.0 }
    }

    /// As players see it.
    pub fn shown(self) -> i32 {
        self.mu.round() as i32
    }
}

/// The ratings after one contest, in which a higher score is better and equal scores tie.
pub(crate) fn rate<const N: usize>(players: [(Rating, i64); N]) -> [Rating; N] {
    let variance = |rating: Rating| rating.sig.powi(2) + TAU.powi(2);
    let c = players.iter().map(|it| variance(it.0)).sum::<f64>().sqrt();
    let strength = |rating: Rating| (rating.mu / c).exp();

    std::array::from_fn(|index| {
        let (rating, score) = players[index];
        let (mut omega, mut delta) = (0.0, 0.0);
        for (other, (_, theirs)) in players.iter().enumerate().filter(|(_, it)| it.1 >= score) {
            let no_better = players.iter().filter(|it| it.1 <= *theirs);
            let p = strength(rating) / no_better.map(|it| strength(it.0)).sum::<f64>();
            let tied = players.iter().filter(|it| it.1 == *theirs).count() as f64;
            omega += (f64::from(other == index) - p) / tied;
            delta += p * (1.0 - p) / tied;
        }
        let v = variance(rating);
        Rating {
            mu: rating.mu + omega * v / c,
            sig: (v * (1.0 - delta * v / c.powi(2)).max(KAPPA)).sqrt(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The players are given best first.
    fn after<const N: usize>(before: [(f64, f64); N]) -> [String; N] {
        let players = std::array::from_fn(|index| {
            let (mu, sig) = before[index];
            (Rating { mu, sig }, -(index as i64))
        });
        rate(players).map(|Rating { mu, sig }| format!("{mu:.3} {sig:.3}"))
    }

    #[test]
    fn ratings_agree_with_pythons_openskill() {
        assert_eq!(
            after([(1500., 150.); 2]),
            ["1553.298 141.012", "1446.702 141.012"]
        );
        assert_eq!(
            after([(1400., 150.), (1600., 80.)]),
            ["1501.167 139.786", "1570.507 79.714"]
        );
        assert_eq!(
            after([(1500., 150.), (1277., 150.), (1400., 150.)])[1],
            "1313.002 140.398"
        );
    }

    #[test]
    fn a_draw_between_equals_moves_nobody() {
        let rating = Rating::of_player(5000.0);
        assert_eq!(rate([(rating, 7); 2]).map(|it| it.mu), [rating.mu; 2]);
    }

    #[test]
    fn first_ratings_come_from_performance_points_and_stars() {
        let players = [0.0, 5000.0].map(|pp| format!("{:.2}", Rating::of_player(pp).mu));
        assert_eq!(players, ["976.43", "1462.99"]);
        assert_eq!(Rating::of_beatmap(5.0).mu, 1413.0);
    }
}
