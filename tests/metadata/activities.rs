//! What users are seen to be doing.

use oneseat::encoding::Protocol;

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn every_activity_is_published_and_echoed_except_nil_after_nil() {
    let server = start().await;
    let mut user = join_as(&server, 1, ONLINE).await;
    let mut watcher = watcher(&server).await;

    for activity in [NIL, in_lobby("a"), in_lobby("a"), NIL, NIL] {
        user.call_ok("UpdateActivity", (activity,)).await;
    }

    let expected = [in_lobby("a"), in_lobby("a"), NIL].map(|activity| seen(1, ONLINE, activity));
    assert_eq!(events(&mut watcher).await, expected);
    assert_eq!(events(&mut user).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_activity_set_while_hidden_appears_with_the_user() {
    let server = start().await;
    let mut watcher = watcher(&server).await;
    let mut user = join_as(&server, 1, HIDDEN).await;

    user.call_ok("UpdateActivity", (in_lobby("a"),)).await;
    user.call_ok("UpdateStatus", (BUSY,)).await;

    assert_eq!(events(&mut watcher).await, [seen(1, BUSY, in_lobby("a"))]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_unknown_activity_counts_as_nil() {
    let server = start().await;
    let game = server.login("1").with_protocol(Protocol::MessagePack);
    let mut game = game.join("metadata").await;
    game.call_ok("UpdateStatus", (ONLINE,)).await;
    let mut watcher = watcher(&server).await;

    game.call_ok("UpdateActivity", ((22, (7, "a")),)).await;
    game.call_ok("UpdateActivity", ((77, ("newer", 1)),)).await;

    let expected = [seen(1, ONLINE, in_lobby("a")), seen(1, ONLINE, NIL)];
    assert_eq!(events(&mut watcher).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_activity_over_the_size_limit_is_refused_and_the_old_one_stays() {
    // JSON is the larger protocol here, and in it a control character takes six bytes.
    let space = 2048 - in_lobby("").to_string().len();
    let largest = in_lobby(&"x".repeat(space));
    let larger = in_lobby(&("x".repeat(space - 5) + "\u{1}"));
    let server = start().await;
    let mut user = join(&server, 1).await;
    let mut watcher = watcher(&server).await;

    user.call_ok("UpdateActivity", (&largest,)).await;
    assert_eq!(
        refusal(&mut user, "UpdateActivity", (larger,)).await,
        "HubException: An activity can take at most 2048 bytes."
    );
    user.call_ok("UpdateStatus", (ONLINE,)).await;

    assert_eq!(events(&mut watcher).await, [seen(1, ONLINE, largest)]);
}

/// Each kind of activity, as the game writes it and as a browser does.
fn every_activity() -> Vec<(Vec<u8>, Value)> {
    let kinds = |variants: &[(u8, &str)], record: &[u8], fields: Value| -> Vec<_> {
        let both = |&(tag, name): &(u8, &str)| {
            let mut object = fields.clone();
            object["type"] = name.into();
            ([&[0x92, tag], record].concat(), object)
        };
        variants.iter().map(both).collect()
    };
    let idle = [
        (11, "ChoosingBeatmap"),
        (21, "SearchingForLobby"),
        (51, "InDailyChallengeLobby"),
    ];
    let playing = [
        (12, "InSoloGame"),
        (23, "InMultiplayerGame"),
        (24, "SpectatingMultiplayerGame"),
        (31, "InPlaylistGame"),
        (52, "PlayingDailyChallenge"),
    ];
    let watching = [(13, "WatchingReplay"), (14, "SpectatingUser")];
    let editing = [
        (41, "EditingBeatmap"),
        (42, "ModdingBeatmap"),
        (43, "TestingBeatmap"),
    ];
    let game = json!({
        "beatmapId": -1, "beatmapDisplayTitle": "t", "rulesetId": 3, "rulesetPlayingVerb": "v",
    });
    let replay = json!({
        "scoreId": 5, "playerName": "p", "beatmapId": 6, "beatmapDisplayTitle": null,
    });
    let editor = json!({ "beatmapId": 6, "beatmapDisplayTitle": "t" });
    [
        kinds(&idle, b"\x90", json!({})),
        kinds(&playing, b"\x94\xff\xa1t\x03\xa1v", game),
        kinds(&watching, b"\x94\x05\xa1p\x06\xc0", replay),
        kinds(&[(22, "InLobby")], b"\x92\x07\xa1a", in_lobby("a")),
        kinds(&editing, b"\x92\x06\xa1t", editor),
    ]
    .concat()
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_game_and_a_browser_see_each_others_activities() {
    let server = start().await;
    let game = server.login("1").with_protocol(Protocol::MessagePack);
    let mut game = game.join("metadata").await;
    let mut browser = join(&server, 2).await;
    for client in [&mut game, &mut browser] {
        client.call_ok("BeginWatchingUserPresence", ()).await;
        client.call_ok("UpdateStatus", (ONLINE,)).await;
    }

    for (packed, object) in every_activity() {
        browser.call_ok("UpdateActivity", (&object,)).await;
        let presence = [b"\x92", &packed[..], b"\x02"].concat();
        expect_packed(&mut game, "UserPresenceUpdated", &[b"\x02", &presence]).await;

        browser.take_events().await;
        send_packed(&mut game, "UpdateActivity", &[&packed]);
        assert_eq!(events(&mut browser).await, [seen(1, ONLINE, object)]);
    }
}
