//! Ranked matches and their queue on a cluster, while the database is away and nodes die or drain.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::fixtures::seconds;
use super::website::Website;
use crate::osu::multiplayer::entity::RoomEntity;
use crate::osu::multiplayer::store::History;
use crate::osu::wire::ranked::{RankedState, Stage};
use crate::testing::{Client, TestCluster, TestServer};

/// Users 1 and 2 on `edge`, and an empty second node.
struct Ladder {
    website: Website,
    cluster: TestCluster,
    home: TestServer,
    edge: TestServer,
    players: [Client; 2],
    state: RankedState,
    room: u64,
}

impl Ladder {
    async fn new() -> Self {
        let (website, cluster) = (Website::default(), TestCluster::new());
        let edge = cluster.start(website.server()).await;
        let home = cluster.start(website.server()).await;
        website.tables().scores = vec![(1, 900_000), (2, 100_000)];
        Self {
            players: [connect(&edge, 1).await, connect(&edge, 2).await],
            state: RankedState::default(),
            room: 0,
            website,
            cluster,
            home,
            edge,
        }
    }

    /// A match on `home`, at its first card. `edge` has the queue, and so more entities.
    async fn playing() -> Self {
        let mut ladder = Self::new().await;
        ladder.both("MatchmakingJoinQueue", (1,)).await;
        sleep(seconds(5)).await;
        ladder.meet().await;
        assert_eq!(rooms_on(&ladder.home), 1);
        ladder.reach(Stage::CardPlay).await;
        ladder
    }

    async fn both(&mut self, method: &str, arguments: impl serde::Serialize + Clone) {
        for player in &mut self.players {
            player.call_ok(method, arguments.clone()).await;
        }
    }

    async fn meet(&mut self) {
        self.both("MatchmakingAcceptInvitation", ()).await;
        for player in &mut self.players {
            let (room, password): (u64, String) = next(player, "MatchmakingRoomReady").await;
            player
                .call_ok("JoinRoomWithPassword", (room, password))
                .await;
            self.room = room;
        }
    }

    /// Lets time pass, and gives the stage that the first player then knows of.
    async fn after(&mut self, time: Duration) -> Stage {
        sleep(time).await;
        for event in self.players[0].take_events().await {
            if event.target() == "MatchRoomStateChanged" {
                (self.state,) = event.arguments();
            }
        }
        self.state.stage
    }

    async fn reach(&mut self, stage: Stage) {
        for _ in 0..100 {
            if self.after(seconds(1)).await == stage {
                return;
            }
        }
        panic!("{stage:?} never came after {:?}", self.state);
    }

    async fn play_card(&mut self) {
        let active = self.state.active_user_id.unwrap();
        let card = self.state.users[&active].hand[0];
        self.players[active as usize - 1]
            .call_ok("PlayCard", (card,))
            .await;
    }

    async fn get_ready(&mut self) {
        self.reach(Stage::FinishCardPlay).await;
        self.both("ChangeBeatmapAvailability", (json!({ "state": 4 }),))
            .await;
        self.both("ChangeState", (1,)).await;
    }

    /// Both load and begin to play.
    async fn load(&mut self) {
        self.reach(Stage::Gameplay).await;
        self.both("ChangeState", (3,)).await;
        self.both("ChangeState", (4,)).await;
    }

    async fn finish_in_an_outage(&mut self) {
        self.play_card().await;
        self.get_ready().await;
        self.load().await;
        self.set_away(true);
        self.both("ChangeState", (6,)).await;
    }

    fn set_away(&self, is_away: bool) {
        let mut tables = self.website.tables();
        (tables.is_away, tables.came_back) = (is_away, (!is_away).then(Instant::now));
    }

    async fn brief_outage(&self) {
        self.set_away(true);
        sleep(seconds(1)).await;
        self.set_away(false);
    }

    fn games(&self) -> Vec<&'static str> {
        let history = self.website.tables().histories[&self.room].clone();
        let games = history.into_iter().filter_map(|entry| match entry {
            History::GameStarted(..) => Some("started"),
            History::GameCompleted(_) => Some("completed"),
            _ => None,
        });
        games.collect()
    }
}

async fn connect(server: &TestServer, user: i32) -> Client {
    server.login(&user.to_string()).join("multiplayer").await
}

/// The arguments of the next event with this name.
async fn next<T: serde::de::DeserializeOwned>(client: &mut Client, target: &str) -> T {
    loop {
        let event = client.next_event().await;
        if event.target() == target {
            return event.arguments();
        }
    }
}

fn rooms_on(server: &TestServer) -> usize {
    let metrics = server.metrics();
    let mut values = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("oneseat_rooms "));
    values.next().unwrap().parse().unwrap()
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_match_waits_out_an_outage_at_its_card_at_its_rounds_start_and_at_its_scores() {
    let mut ladder = Ladder::playing().await;
    ladder.set_away(true);
    ladder.play_card().await;
    assert_eq!(ladder.after(seconds(100)).await, Stage::CardPlay);
    ladder.set_away(false);
    ladder.get_ready().await;

    ladder.set_away(true);
    assert_eq!(ladder.after(seconds(100)).await, Stage::GameplayWarmup);
    ladder.set_away(false);
    ladder.load().await;

    ladder.set_away(true);
    ladder.both("ChangeState", (6,)).await;
    assert_eq!(ladder.after(seconds(100)).await, Stage::Gameplay);
    ladder.set_away(false);
    ladder.reach(Stage::Results).await;
    assert_eq!(ladder.state.users[&2].life, 150_000);
    assert_eq!(ladder.games(), ["started", "completed"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_match_whose_scores_stay_unknown_is_void_and_its_history_is_stored_later() {
    let mut ladder = Ladder::playing().await;
    ladder.finish_in_an_outage().await;
    assert_eq!(ladder.after(seconds(121)).await, Stage::Ended);
    ladder.set_away(false);
    ladder.both("LeaveRoom", ()).await;

    sleep(seconds(1)).await;
    assert!(ladder.state.winning_user_id.is_none() && ladder.website.tables().winners.is_empty());
    assert_eq!(ladder.games(), ["started", "completed"]);
    assert!(
        ladder
            .edge
            .handle()
            .list::<RoomEntity>(None, 1)
            .await
            .entities
            .is_empty()
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_match_whose_node_dies_or_drains_in_an_outage_reads_its_scores_on_another() {
    for dies in [true, false] {
        let mut ladder = Ladder::playing().await;
        ladder.finish_in_an_outage().await;
        match dies {
            true => ladder.cluster.kill(&ladder.home).await,
            false => ladder.home.drain().await,
        }
        assert_eq!(ladder.after(seconds(20)).await, Stage::Gameplay);
        assert!(ladder.home.has_exited().await);

        ladder.set_away(false);
        ladder.reach(Stage::Results).await;
        assert_eq!(ladder.state.users[&2].life, 150_000);
        assert_eq!(ladder.games(), ["started", "completed"]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_result_that_dies_unstored_with_its_node_is_stored_by_the_next_and_shown_once() {
    let mut ladder = Ladder::playing().await;
    ladder.set_away(true);
    ladder.players[1].call_ok("LeaveRoom", ()).await;
    ladder.reach(Stage::Ended).await;
    ladder.cluster.kill(&ladder.home).await;
    ladder.set_away(false);

    sleep(seconds(20)).await;
    assert_eq!(
        ladder.website.tables().winners,
        [(ladder.room, Some(1))].into()
    );
    let loser = &mut ladder.players[1];
    loser.call_ok("MatchmakingJoinLobby", ()).await;
    let (status,): (Value,) = next(loser, "MatchmakingLobbyStatusChanged").await;
    assert_eq!(status["recentMatches"].as_array().unwrap().len(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_queue_keeps_its_places_and_bans_when_its_node_dies_or_drains() {
    for dies in [true, false] {
        let mut ladder = Ladder::new().await;
        let mut founder = connect(&ladder.home, 3).await;
        for player in [&mut founder, &mut ladder.players[0]] {
            player.call_ok("MatchmakingJoinQueue", (1,)).await;
        }
        let () = next(&mut founder, "MatchmakingRoomInvited").await;
        founder.call_ok("MatchmakingDeclineInvitation", ()).await;
        assert_eq!(rooms_on(&ladder.home), 1);
        match dies {
            true => ladder.cluster.kill(&ladder.home).await,
            false => ladder.home.drain().await,
        }

        let mut founder = connect(&ladder.edge, 3).await;
        let refusal = founder.call::<()>("MatchmakingJoinQueue", (1,)).await;
        assert!(refusal.unwrap_err().contains("You can queue again in"));
        ladder.players[1]
            .call_ok("MatchmakingJoinQueue", (1,))
            .await;
        sleep(seconds(2)).await;
        ladder.meet().await;
        ladder.reach(Stage::RoundWarmup).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_forfeits_cooldowns_do_not_begin_again_when_the_rooms_node_dies() {
    let mut ladder = Ladder::playing().await;
    ladder.players[1].call_ok("LeaveRoom", ()).await;
    assert_eq!(ladder.after(seconds(540)).await, Stage::Ended);
    ladder.cluster.kill(&ladder.home).await;

    sleep(seconds(70)).await;
    ladder.players[0].call_ok("LeaveRoom", ()).await;
    ladder.both("MatchmakingJoinQueue", (1,)).await;
    sleep(seconds(2)).await;
    ladder.meet().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_invited_player_who_reconnects_for_a_drain_is_not_banned() {
    let mut ladder = Ladder::new().await;
    let mut mover = connect(&ladder.home, 3).await;
    for player in [&mut ladder.players[0], &mut mover] {
        player.call_ok("MatchmakingJoinQueue", (1,)).await;
    }
    let () = next(&mut mover, "MatchmakingRoomInvited").await;
    ladder.home.drain().await;
    let () = next(&mut mover, "ServerShuttingDown").await;
    mover.close().await;

    let mut mover = connect(&ladder.edge, 3).await;
    mover.call_ok("MatchmakingJoinQueue", (1,)).await;
    let () = next(&mut mover, "MatchmakingRoomInvited").await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn after_a_crash_the_players_are_told_what_is_left_of_the_stage() {
    let mut ladder = Ladder::playing().await;
    ladder.after(seconds(30)).await;
    ladder.cluster.kill(&ladder.home).await;

    let player = &mut ladder.players[0];
    let (stopped,): (Value,) = next(player, "MatchEvent").await;
    let (started,): (Value,) = next(player, "MatchEvent").await;
    assert_eq!(stopped["type"], "CountdownStopped");
    let left = started["countdown"]["timeRemaining"].as_u64().unwrap() / 10_000_000;
    assert_eq!(ladder.after(seconds(left - 2)).await, Stage::CardPlay);
    assert_eq!(ladder.after(seconds(4)).await, Stage::FinishCardPlay);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_missing_score_voids_the_match_only_after_an_outage_during_the_play() {
    for (is_during_play, stage) in [(true, Stage::Ended), (false, Stage::Results)] {
        let mut ladder = Ladder::playing().await;
        ladder.website.tables().scores.truncate(1);
        ladder.play_card().await;
        if !is_during_play {
            ladder.brief_outage().await;
        }
        ladder.get_ready().await;
        ladder.load().await;
        if is_during_play {
            ladder.brief_outage().await;
        }
        ladder.both("ChangeState", (6,)).await;
        assert_eq!(ladder.after(seconds(12)).await, stage);
        assert_eq!(ladder.state.winning_user_id, None);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn calls_do_not_put_off_the_retry_of_a_restored_match() {
    let mut ladder = Ladder::playing().await;
    ladder.set_away(true);
    ladder.play_card().await;
    ladder.cluster.kill(&ladder.home).await;
    ladder.set_away(false);
    for _ in 0..10 {
        let absent = (json!({ "state": 1 }),);
        ladder.both("ChangeBeatmapAvailability", absent).await;
        ladder.after(Duration::from_millis(500)).await;
    }
    assert_eq!(ladder.state.stage, Stage::FinishCardPlay);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_outage_of_redis_uses_up_no_invitation() {
    let mut ladder = Ladder::new().await;
    ladder.both("MatchmakingJoinQueue", (1,)).await;
    let () = next(&mut ladder.players[0], "MatchmakingRoomInvited").await;
    sleep(seconds(15)).await;
    let nodes = [&ladder.home, &ladder.edge];
    nodes.iter().for_each(|it| ladder.cluster.cut_link(it));
    sleep(seconds(20)).await;
    nodes.iter().for_each(|it| ladder.cluster.restore_link(it));
    sleep(seconds(5)).await;
    ladder.meet().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_queue_forgets_the_matches_of_a_closed_pool() {
    let mut ladder = Ladder::playing().await;
    ladder.players[1].call_ok("LeaveRoom", ()).await;
    for is_closed in [true, false] {
        ladder.website.tables().is_pool_closed = is_closed;
        sleep(seconds(20)).await;
    }
    let loser = &mut ladder.players[1];
    loser.call_ok("MatchmakingJoinLobby", ()).await;
    let (status,): (Value,) = next(loser, "MatchmakingLobbyStatusChanged").await;
    assert_eq!(status["recentMatches"], json!([]));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_who_misses_events_of_a_room_whose_node_then_dies_does_not_forfeit() {
    let mut ladder = Ladder::new().await;
    ladder.both("MatchmakingJoinQueue", (1,)).await;
    sleep(seconds(5)).await;
    ladder.both("MatchmakingAcceptInvitation", ()).await;
    let room: (u64, String) = next(&mut ladder.players[0], "MatchmakingRoomReady").await;
    let third = ladder.cluster.start(ladder.website.server()).await;
    ladder.players[1] = connect(&third, 2).await;
    ladder.both("JoinRoomWithPassword", room).await;
    assert_eq!(rooms_on(&ladder.home), 1);

    ladder.reach(Stage::CardPlay).await;
    ladder.cluster.cut_link(&ladder.edge);
    for state in [1, 4, 1] {
        let change = (json!({ "state": state }),);
        (ladder.players[1].call_ok("ChangeBeatmapAvailability", change)).await;
    }
    ladder.cluster.kill(&ladder.home).await;
    ladder.cluster.restore_link(&ladder.edge);

    let _: (Value,) = next(&mut ladder.players[0], "UserKicked").await;
    sleep(seconds(5)).await;
    assert!(ladder.website.tables().winners.is_empty());
}
