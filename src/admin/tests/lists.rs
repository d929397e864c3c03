//! The lists, on one server and across a cluster.

use std::time::Duration;

use actix::Addr;
use actix::dev::channel::{AddressReceiver, channel};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{ask, game, ok, start, start_two};
use crate::CloseReason;
use crate::actors::supervisor::{Supervisor, SupervisorActor};
use crate::admin::operator::Operator;
use crate::auth::denylist::Subject;
use crate::testing::{TestCluster, TestServer};

fn items(page: &Value) -> &[Value] {
    page["items"].as_array().unwrap()
}

fn column(page: &Value, name: &str) -> Vec<Value> {
    items(page).iter().map(|item| item[name].clone()).collect()
}

async fn id_of(server: &TestServer) -> String {
    let status = ok(server, "GET /status").await;
    status["node"].as_str().unwrap().to_owned()
}

/// The operator of a node whose actors answer nothing, and the mailbox that they do not read.
fn stuck_operator(server: &TestServer) -> (Operator, AddressReceiver<SupervisorActor>) {
    let (address, mailbox) = channel(0);
    let real = &server.node.operator;
    let stuck = Operator {
        supervisor: Supervisor(Addr::new(address)),
        env: real.env.clone(),
        backplane: real.backplane.clone(),
        denylist: real.denylist.clone(),
        changing_denials: Default::default(),
        hubs: Vec::new(),
        routes: Vec::new(),
    };
    (stuck, mailbox)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn pages_hold_each_user_of_a_cluster_once_and_in_order() {
    let cluster = TestCluster::new();
    let nodes = [cluster.start(game()).await, cluster.start(game()).await];
    let mut clients = Vec::new();
    for user in 1..=25 {
        let device = nodes[usize::from(user % 3 == 0)].login(&user.to_string());
        clients.push(device.join("a").await);
        if user == 7 {
            clients.push(device.via(&nodes[1]).join("b").await);
        }
    }

    for limit in [1, 7, 25] {
        let (mut seen, mut after) = (Vec::new(), Some(String::new()));
        while let Some(key) = after {
            let line = format!("GET /users?limit={limit}&after={key}");
            let page = ok(&nodes[1], &line).await;
            assert!((1..=limit).contains(&items(&page).len()));
            seen.extend(column(&page, "user"));
            after = page["next"].as_str().map(str::to_owned);
        }
        assert_eq!(seen, Vec::from_iter((1..=25).map(|id| id.to_string())));
    }

    let page = ok(&nodes[0], "GET /users?search=+7+").await;
    assert_eq!(column(&page, "user"), ["7", "17"]);
    assert_eq!(page["total"], 2);
    let both = [id_of(&nodes[0]).await, id_of(&nodes[1]).await];
    assert_eq!(page["items"][0]["nodes"], json!(both));
    assert_eq!(page["items"][0]["hubs"], json!(["AHub", "BHub"]));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_list_names_the_node_that_did_not_answer() {
    for list in ["users", "rooms", "nodes"] {
        let (cluster, east, west) = start_two().await;
        let mut near = east.login("13").join("a").await;
        let mut far = west.login("14").join("a").await;
        near.call_ok("Open", ["near"]).await;
        far.call_ok("Open", ["far"]).await;
        let line = format!("GET /{list}");
        assert_eq!(items(&ok(&east, &line).await).len(), 2);
        cluster.pause_link(&west);
        let page = ok(&east, &line).await;
        assert_eq!(items(&page).len(), 1);
        assert_eq!(page["unanswered_nodes"], json!([id_of(&west).await]));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_look_up_waits_for_neither_its_own_node_nor_another() {
    let (cluster, east, west) = start_two().await;
    let both = [id_of(&east).await, id_of(&west).await];
    let (stuck, _never_read) = stuck_operator(&east);
    cluster.pause_link(&west);

    let report = timeout(Duration::from_secs(6), stuck.look_up(&"13".into())).await;
    assert_eq!(report.unwrap().unanswered_nodes, both);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_kick_and_a_ban_reach_other_nodes_while_their_own_is_stuck() {
    let (_cluster, east, west) = start_two().await;
    let silent = format!("node {} did not answer", id_of(&east).await);
    let (stuck, _never_read) = stuck_operator(&east);
    let patience = Duration::from_secs(6);

    let mut client = west.login("13").join("a").await;
    let kick = timeout(patience, stuck.kick(&"13".into())).await;
    assert!(kick.unwrap().unwrap_err().to_string().starts_with(&silent));
    client.expect_closed(CloseReason::Kicked).await;

    let mut client = west.login("14").join("a").await;
    let ban = timeout(patience, stuck.deny(Subject::User("14".into()), None)).await;
    assert!(ban.unwrap().unwrap_err().to_string().starts_with(&silent));
    client.expect_closed(CloseReason::Banned).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn rooms_are_found_on_whichever_node_they_live() {
    let (cluster, east, west) = start_two().await;
    let mut near = east.login("Ann").join("a").await;
    let mut far = west.login("Bob").join("a").await;
    near.call_ok("Open", ["Friday"]).await;
    far.call_ok("Open", ["Sunday"]).await;

    let page = ok(&east, "GET /rooms?limit=1").await;
    assert_eq!(column(&page, "name"), ["Friday"]);
    let after = format!("after={}", page["next"].as_str().unwrap());
    let mut id = Value::Null;
    for query in [&after, "search=SUN", "search=Bob"] {
        let page = ok(&east, &format!("GET /rooms?{query}")).await;
        assert_eq!(column(&page, "name"), ["Sunday"], "{query}");
        id = page["items"][0]["id"].clone();
    }
    let room = ok(&east, &format!("GET /rooms/%23{id}")).await;
    assert_eq!(
        [&room["state"], &room["members"][0]["user"]],
        ["Open", "Bob"]
    );
    ask(&east, "GET /rooms/3")
        .await
        .expect_error(404, "no room 3");

    cluster.pause_link(&west);
    let silent = format!("did not answer: {}", id_of(&west).await);
    ask(&east, &format!("GET /rooms/{id}"))
        .await
        .expect_error(503, &silent);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_is_found_by_its_id_as_reports_write_it() {
    let server = start().await;
    let mut player = server.login("13").join("a").await;
    player.call_ok("Open", ["Friday"]).await;
    let page = ok(&server, "GET /rooms?search=%231").await;
    assert_eq!(column(&page, "name"), ["Friday"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_leaves_is_remembered_and_so_is_the_gap_in_the_history() {
    let (cluster, east, west) = start_two().await;
    let (killed, west_id) = (cluster.start(game()).await, id_of(&west).await);
    let gap = async |server| ok(server, "GET /users/13").await["history_incomplete_before"].take();
    assert!(gap(&east).await.is_null());

    cluster.kill(&killed).await;
    east.advance(Duration::from_secs(30)).await;
    west.node.backplane.exit().await;
    let newcomer = cluster.start(game()).await;

    let departed = ok(&east, "GET /status").await["departed_nodes"].take();
    assert_eq!(departed[0]["node"], west_id);
    assert_eq!(
        [&departed[0]["exited"], &departed[1]["exited"]],
        [true, false]
    );
    assert_eq!(gap(&newcomer).await, departed[0]["at"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn bans_are_listed_on_every_node_while_they_last() {
    let (_cluster, east, west) = start_two().await;
    ok(&east, "PUT /users/Zo%C3%8B:1/ban").await;
    ok(&east, "PUT /users/13/ban?duration=3s").await;
    ok(&east, "PUT /tokens/13/revocation").await;

    let page = ok(&west, "GET /bans?limit=2").await;
    assert_eq!(column(&page, "kind"), ["user", "token"]);
    assert_eq!(page["next"], "token:13");
    let zoe = json!([{ "kind": "user", "id": "ZoË:1", "until": null }]);
    for query in ["after=token:13", "search=zo%C3%AB"] {
        let page = ok(&west, &format!("GET /bans?{query}")).await;
        assert_eq!(page["items"], zoe);
    }
    assert_eq!(ok(&west, "GET /bans?search=user").await["total"], 0);
    west.advance(Duration::from_secs(4)).await;
    assert_eq!(ok(&west, "GET /bans").await["total"], 2);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn one_node_drains_another_by_its_id() {
    let (cluster, east, west) = start_two().await;
    let bystander = cluster.start(game()).await;
    let mut player = west.login("13").join("a").await;
    player.call_ok("Play", ()).await;

    let order = format!("POST /nodes/{}/drain", id_of(&west).await);
    ok(&east, &order).await;
    let nodes = ok(&bystander, "GET /nodes").await;
    assert_eq!(
        json!(column(&nodes, "not_ready")),
        json!([null, null, "draining"])
    );
    assert_eq!(
        nodes["items"][2]["drain"]["waiting_for"]["working_user_ids"],
        json!(["13"])
    );
    let unknown = ask(&east, "POST /nodes/nope/drain").await;
    unknown.expect_error(404, "no node nope");
    cluster.pause_link(&west);
    ask(&east, &order)
        .await
        .expect_error(503, "may not be draining");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn bad_parameters_are_named() {
    let server = start().await;
    for (target, cause) in [
        ("users?limit=0", "from 1 to 1000"),
        ("users?limit=1001", "from 1 to 1000"),
        ("bans?limit=many", "from 1 to 1000"),
        ("users?page=2", "takes `search`, `after`, `limit`"),
        ("users?search=1&search=2", "given twice"),
        ("rooms?after=x", "is a number"),
        ("rooms/lobby", "is a number"),
        ("status?wait=11s", "longer than 10s"),
    ] {
        let reply = ask(&server, &format!("GET /{target}")).await;
        reply.expect_error(400, cause);
    }
}
