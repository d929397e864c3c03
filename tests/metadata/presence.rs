//! Who sees whose status.

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_status_is_published_and_echoed_unless_it_is_a_repeat() {
    let server = start().await;
    let mut watcher = watcher(&server).await;
    let mut user = join(&server, 1).await;

    for status in [ONLINE, ONLINE, BUSY] {
        user.call_ok("UpdateStatus", (status,)).await;
    }

    let expected = [seen(1, ONLINE, NIL), seen(1, BUSY, NIL)];
    assert_eq!(events(&mut watcher).await, expected);
    assert_eq!(events(&mut user).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_undefined_status_fails_and_changes_nothing() {
    let server = start().await;
    let mut user = join_as(&server, 1, ONLINE).await;

    assert_eq!(refusal(&mut user, "UpdateStatus", (3,)).await, "");

    user.call_ok("BeginWatchingUserPresence", ()).await;
    assert_eq!(events(&mut user).await, [seen(1, ONLINE, NIL)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn hiding_or_clearing_the_status_looks_like_leaving() {
    let server = start().await;
    for status in [Some(HIDDEN), None] {
        let mut user = join_as(&server, 1, ONLINE).await;
        let mut watcher = watcher(&server).await;

        user.call_ok("UpdateStatus", (status,)).await;
        assert_eq!(events(&mut user).await, [gone(1)]);
        assert_eq!(events(&mut watcher).await, [gone(1)]);

        user.close().await;
        watcher.expect_no_events().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_hidden_user_leaves_no_trace() {
    let (server, _) = start_in("users = [{ id = 9000, friends = [1] }]").await;
    let mut watching_friend = watcher(&server).await;

    let mut user = join(&server, 1).await;
    user.call_ok("UpdateActivity", (in_lobby("first"),)).await;
    user.call_ok("UpdateStatus", (HIDDEN,)).await;
    user.call_ok("UpdateActivity", (in_lobby("second"),)).await;
    assert_eq!(events(&mut user).await, [gone(1), gone(1), gone(1)]);
    user.close().await;

    watching_friend.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn watching_lists_the_visible_users_alone_before_it_completes() {
    let server = start().await;
    let _others = [
        join_as(&server, 1, BUSY).await,
        join_as(&server, 2, HIDDEN).await,
        join(&server, 3).await,
    ];
    let mut user = join_as(&server, 4, ONLINE).await;
    user.take_bytes().await;

    user.call_ok("BeginWatchingUserPresence", ()).await;

    let mut listed = events(&mut user).await;
    listed.sort_by_key(|event| event[1].as_i64());
    assert_eq!(listed, [seen(1, BUSY, NIL), seen(4, ONLINE, NIL)]);
    let received = String::from_utf8(user.take_bytes().await).unwrap();
    let last = received.split_terminator('\x1e').next_back().unwrap();
    assert!(last.contains("invocationId"), "{received}");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn watching_again_repeats_the_list_but_not_the_changes() {
    let server = start().await;
    let mut user = join_as(&server, 1, ONLINE).await;
    let mut watcher = watcher(&server).await;

    watcher.call_ok("BeginWatchingUserPresence", ()).await;
    user.call_ok("UpdateStatus", (BUSY,)).await;

    let expected = [seen(1, ONLINE, NIL), seen(1, BUSY, NIL)];
    assert_eq!(events(&mut watcher).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_watcher_gets_their_own_change_twice_until_they_stop_watching() {
    let server = start().await;
    let mut watcher = watcher(&server).await;

    watcher.call_ok("UpdateStatus", (ONLINE,)).await;
    assert_eq!(events(&mut watcher).await, vec![seen(9000, ONLINE, NIL); 2]);

    for _ in 0..2 {
        watcher.call_ok("EndWatchingUserPresence", ()).await;
    }
    let _unseen = join_as(&server, 1, ONLINE).await;
    watcher.call_ok("UpdateStatus", (BUSY,)).await;
    assert_eq!(events(&mut watcher).await, [seen(9000, BUSY, NIL)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_list_larger_than_the_outbound_queue_arrives_whole_and_before_later_changes() {
    const USERS: i32 = 520;
    let activity = in_lobby(&"x".repeat(2000));
    let server = start().await;
    let mut users = Vec::new();
    for id in 1..=USERS {
        let mut user = join(&server, id).await;
        user.call_ok("UpdateActivity", (&activity,)).await;
        user.call_ok("UpdateStatus", (ONLINE,)).await;
        users.push(user);
    }

    let mut watcher = join(&server, 9000).await;
    watcher.stop_reading();
    let listing = watcher.start_call("BeginWatchingUserPresence", ());
    watcher.expect_no_events().await;
    users.pop().unwrap().close().await;
    watcher.resume();
    watcher.finish_call::<()>(listing).await.unwrap();

    assert!(watcher.take_bytes().await.len() > 1024 * 1024);
    let mut received = events(&mut watcher).await;
    assert_eq!(received.pop(), Some(gone(USERS)));
    received.sort_by_key(|event| event[1].as_i64());
    let everyone = (1..=USERS).map(|id| seen(id, ONLINE, activity.clone()));
    assert!(received.into_iter().eq(everyone));
}
