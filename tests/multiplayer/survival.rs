//! Rooms whose node dies or drains.

use oneseat::osu::{self, World};
use oneseat::testing::TestCluster;
use oneseat::{Config, Server};

use super::*;

async fn nodes<const N: usize>(cluster: &TestCluster) -> [TestServer; N] {
    let mut nodes = Vec::new();
    for _ in 0..N {
        let server = osu::add_hubs(Server::new(Config::default()), World::default());
        nodes.push(cluster.start(server).await);
    }
    nodes.try_into().ok().unwrap()
}

/// Users 1 to 3 in the middle of a play. Only the host is connected to the room's node.
async fn playing(home: &TestServer, other: &TestServer) -> [Client; 3] {
    let mut host = connect(home, 1).await;
    let room: Value = host.call("CreateRoom", new_room("")).await.unwrap();
    let mut members = [host, connect(other, 2).await, connect(other, 3).await];
    for guest in &mut members[1..] {
        guest.call_ok("JoinRoom", (&room["roomId"],)).await;
    }
    start_playing(&mut members).await;
    members
}

async fn referee(server: &TestServer, user: &str) -> Client {
    let scopes = json!({ "scopes": ["multiplayer.write_manage"] });
    server
        .login(user)
        .with_new_token(scopes)
        .join("referee")
        .await
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn when_the_rooms_node_dies_the_others_get_a_new_host_and_finish_their_play() {
    let cluster = TestCluster::new();
    let [home, other] = nodes(&cluster).await;
    let [_host, mut second, mut third] = playing(&home, &other).await;
    cluster.kill(&home).await;

    for guest in [&mut second, &mut third] {
        guest.call_ok("ChangeState", (FINISHED_PLAY,)).await;
    }
    other.advance(Duration::from_secs(1)).await;
    let heard = events(&mut third).await;
    let count = |target: &str| heard.iter().filter(|it| it[0] == target).count();
    assert!(heard.contains(&json!(["HostChanged", 2])), "{heard:?}");
    assert_eq!(
        ["UserLeft", "ResultsReady", "UserKicked"].map(count),
        [1, 1, 0]
    );
    second.call_ok("KickUser", (3,)).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_drain_moves_the_room_and_waits_only_for_the_nodes_own_players() {
    let cluster = TestCluster::new();
    let [home, other] = nodes(&cluster).await;
    let mut members = playing(&home, &other).await;
    home.drain().await;
    home.advance(Duration::from_mins(1)).await;
    for member in &mut members {
        member.call_ok("ChangeState", (FINISHED_PLAY,)).await;
    }
    assert!(!home.has_exited().await);

    let [mut host, mut second, _third] = members;
    assert!(targets(&mut host).await.contains(&"ResultsReady".into()));
    host.close().await;
    other.advance(Duration::from_secs(1)).await;
    assert!(home.has_exited().await);
    assert!(!targets(&mut second).await.contains(&"MatchEvent".into()));
    second.call_ok("KickUser", (3,)).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_referees_room_keeps_its_rights_bans_mods_and_countdown_through_a_crash() {
    let cluster = TestCluster::new();
    let [home, other] = nodes(&cluster).await;
    let mut tool = referee(&home, "1").await;
    let request = json!({ "beatmap_id": 75, "name": "Final", "max_participants": 32 });
    let made: Value = tool.call("MakeRoom", (request,)).await.unwrap();
    let (id, password) = (&made["room_id"], &made["password"]);
    let mods = json!([{ "acronym": "DT", "settings": { "speed_change": 1.25 } }]);
    let edit = json!({ "required_mods": mods });
    tool.call_ok("EditCurrentPlaylistItem", (id, edit)).await;
    tool.call_ok("BanUser", (id, 9)).await;
    tool.call_ok("StartMatch", (id, json!({ "countdown": 600 })))
        .await;
    cluster.kill(&home).await;
    other.advance(Duration::from_secs(10)).await;

    let mut player = connect(&other, 7).await;
    let room: Value = player
        .call("JoinRoomWithPassword", (id, password))
        .await
        .unwrap();
    assert_eq!(
        (
            &room["host"]["userId"],
            room["users"].as_array().unwrap().len()
        ),
        (&json!(1), 1)
    );
    assert_eq!(room["playlist"][0]["requiredMods"], mods);
    assert_eq!(room["activeCountdowns"][0]["type"], "MatchStart");
    let mut banned = connect(&other, 9).await;
    let reason = shown(&mut banned, "JoinRoomWithPassword", (id, password)).await;
    assert_eq!(reason, "Not eligible to join this room.");

    let mut tool = referee(&other, "1").await;
    let listed: Value = tool.call("ListRooms", ()).await.unwrap();
    assert_eq!(listed, json!({ "room_ids": [id] }));
    tool.call_ok("JoinRoom", (id,)).await;
    tool.call_ok("StopMatchCountdown", (id,)).await;
    assert!(
        targets(&mut tool)
            .await
            .contains(&"CountdownStopped".into())
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn after_a_crash_a_countdown_is_shown_again_under_its_id() {
    let cluster = TestCluster::new();
    let [home, other] = nodes(&cluster).await;
    let (mut host, mut guest) = (connect(&home, 1).await, connect(&other, 2).await);
    let room: Value = host.call("CreateRoom", new_room("")).await.unwrap();
    guest.call_ok("JoinRoom", (&room["roomId"],)).await;
    let request = json!({ "type": "StartMatchCountdown", "duration": 6_000_000_000_u64 });
    host.call_ok("SendMatchRequest", (request,)).await;
    let (first,): (Value,) = guest.expect_event("MatchEvent").await;
    other.advance(Duration::from_mins(9)).await;
    cluster.kill(&home).await;
    other.advance(Duration::from_secs(10)).await;

    let mut heard = events(&mut guest).await;
    heard.retain(|it| it[0] == "MatchEvent");
    let id = &first["countdown"]["id"];
    assert_eq!(heard.len(), 2, "{heard:?}");
    assert_eq!(heard[0][1], json!({ "type": "CountdownStopped", "id": id }));
    assert_eq!(heard[1][1]["countdown"]["id"], *id);
}
