//! Random calls, departures and timers. `Table` checks every player's copy after each of them.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const SEEDS: u64 = 150;

/// One input. Players leave seldom, so that most matches last a few rounds.
fn act(table: &mut Table, dice: &mut StdRng) {
    use UserState::*;
    let user = dice.random_range(FIRST..=SECOND);
    let hand = table
        .views
        .get(&user)
        .map_or(Vec::new(), |view| view.hands[&user].clone());
    let card = hand.choose(dice).copied().unwrap_or_default();
    let command = match dice.random_range(0..400) {
        0 => Leave,
        1 => return table.input(Input::Lost(user)),
        2..30 if table.room.next_deadline().is_some() => {
            table.run_down();
            return;
        }
        30..60 => {
            let scores = PLAYERS.map(|user| (user, dice.random_range(0..4) * 200_000));
            return table.score(&scores);
        }
        60..100 => join("secret"),
        100..110 => Command::DiscardCards(hand[..hand.len().min(2)].into()),
        110..140 => PlayCard(card),
        140..200 => DOWNLOADED,
        200..203 => Command::AbortGameplay,
        203..206 => ChangeState(*[Idle, Spectating].choose(dice).unwrap()),
        _ => ChangeState(
            *[Ready, Loaded, ReadyForGameplay, FinishedPlay]
                .choose(dice)
                .unwrap(),
        ),
    };
    let _ = table.ask(user, command);
}

#[test]
fn every_match_ends_and_is_settled_once_at_most() {
    let (mut settled, mut longest) = (0, 0);
    for seed in 0..SEEDS {
        let dice = &mut StdRng::seed_from_u64(seed);
        let mut table = Table::ranked(dice.random_range(2..=14), true);
        // Left to the dice, most matches would end before both had joined.
        for user in PLAYERS.into_iter().filter(|_| seed % 10 != 0) {
            table.call(user, join("secret"));
        }
        for _ in 0..dice.random_range(0..600) {
            act(&mut table, dice);
        }
        // Left alone, with whatever scores it waits for, the match ends by its timers.
        while !table.views.is_empty() && table.stage() != Stage::Ended {
            table.score(&[]);
            if table.stage() != Stage::Ended {
                table.run_down();
            }
        }
        table.everyone(Leave);
        table.score(&[]);

        let settlements = table.settlements();
        assert!(
            settlements.len() <= 1 && table.banned().len() <= settlements.len(),
            "seed {seed}"
        );
        for Settlement { state, .. } in settlements {
            let lives = PLAYERS.map(|user| state.users[&user].life);
            let ahead = (lives[0] != lives[1]).then(|| PLAYERS[usize::from(lives[1] > lives[0])]);
            assert_eq!(state.winning_user_id, ahead, "seed {seed}");
            assert!(
                table.banned().iter().all(|user| ahead != Some(*user)),
                "seed {seed}"
            );
            (settled, longest) = (settled + 1, longest.max(state.current_round));
        }
    }
    assert!(
        settled > SEEDS / 2 && longest >= 8,
        "{settled} settled, {longest} rounds"
    );
}
