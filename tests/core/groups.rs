//! Sending to users and groups, and pins.

use oneseat::encoding::Protocol;

use crate::probe::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn events_reach_the_caller_a_user_a_group_or_all_within_one_hub() {
    let (server, _) = start().await;
    let mut caller = server.login("1").join("a").await;
    let mut member = server
        .login("2")
        .with_protocol(Protocol::MessagePack)
        .join("a")
        .await;
    let mut user = server.login("3").join_all_hubs().await;
    member.call_ok("Group", ("join", "")).await;

    for to in ["me", "#g", "@3", "*", "@nobody"] {
        caller.call_ok("Say", (to, to)).await;
    }
    member.call_ok("Group", ("leave", "")).await;
    caller.call_ok("Say", ("#g", "too late")).await;

    assert_eq!(heard(&mut caller).await, ["me", "*"]);
    assert_eq!(heard(&mut member).await, ["#g", "*"]);
    assert_eq!(heard(&mut user[0]).await, ["@3", "*"]);
    user[1].expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn joining_again_doubles_no_event_whoever_has_left() {
    let (server, _) = start().await;
    let mut first = server.login("1").join("a").await;
    let mut second = server.login("2").join("a").await;
    first.call_ok("Group", ("join", "")).await;
    second.call_ok("Group", ("join", "")).await;
    first.call_ok("Group", ("join", "")).await;
    first.call_ok("Say", ("#g", "both")).await;

    first.call_ok("Group", ("leave", "")).await;
    second.call_ok("Group", ("join", "")).await;
    first.call_ok("Say", ("#g", "one")).await;

    assert_eq!(heard(&mut first).await, ["both"]);
    assert_eq!(heard(&mut second).await, ["both", "one"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_late_joiner_gets_the_latest_pin_and_its_farewell_once() {
    let (server, _) = start().await;
    let mut owner = server.login(USER).join("a").await;
    let mut watcher = server.login("2").join("a").await;
    owner.call_ok("Group", ("pin", "old")).await;
    owner.call_ok("Group", ("pin", "new")).await;
    watcher.call_ok("Group", ("join", "")).await;
    owner.call_ok("Group", ("unpin", "done")).await;
    owner
        .call_ok("Group", ("unpin", "nothing to take back"))
        .await;
    owner.call_ok("Group", ("pin", "again")).await;

    let mut successor = server.login(USER).join("a").await;
    successor.call_ok("Group", ("pin", "successor")).await;
    owner.close().await;
    assert_eq!(
        heard(&mut watcher).await,
        ["new", "done", "again", "13 gone", "successor"]
    );

    drop((successor, watcher));
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_snapshot_larger_than_the_queue_arrives_whole_and_before_later_updates() {
    let (server, _) = start_with(|config| config.limits.max_outbound_queue = 16 * 1024).await;
    let mut owners = Vec::new();
    for user in 0..100 {
        let mut owner = server.login(&user.to_string()).join("a").await;
        owner.call_ok("Group", ("pin", "x".repeat(4000))).await;
        owners.push(owner);
    }
    let mut watcher = server.login("watcher").join("a").await;
    watcher.stop_reading();
    let joining = watcher.start_call("Group", ("join", ""));
    server.advance(seconds(1)).await;
    owners[0].call_ok("Group", ("pin", "update")).await;

    watcher.resume();
    assert_eq!(watcher.finish_call(joining).await, Ok(()));
    let heard = heard(&mut watcher).await;
    assert_eq!((heard.len(), heard[100].as_str()), (101, "update"));
}
