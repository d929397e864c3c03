//! Members whose connection ends, is replaced or is displaced.

use oneseat::CloseReason;

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_displaced_host_leaves_once_and_the_match_goes_on() {
    for protocol in PROTOCOLS {
        let server = start().await;
        let mut members = gather(&server, protocol).await;
        start_playing(&mut members).await;
        let [mut desktop, mut guest] = members;

        let mut laptop = device(&server, 1, protocol).join("multiplayer").await;
        assert_eq!(guest.expect_event::<(i32,)>("HostChanged").await, (2,));
        assert_eq!(targets(&mut guest).await, ["UserLeft"]);
        assert_eq!(shown(&mut laptop, "AbortMatch", ()).await, NOT_IN_ROOM);
        let reason = shown(&mut desktop, "AbortMatch", ()).await;
        assert_eq!(reason, "State is not valid for this connection");

        guest.call_ok("ChangeState", (FINISHED_PLAY,)).await;
        assert!(targets(&mut guest).await.contains(&"ResultsReady".into()));
        desktop.expect_closed(CloseReason::Displaced).await;
        assert_eq!(targets(&mut desktop).await, ["DisconnectRequested"]);
        guest.expect_no_events().await;
        laptop.expect_no_events().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_old_sockets_late_close_does_not_remove_a_member_who_is_back() {
    for (protocol, same_instance) in PROTOCOLS
        .into_iter()
        .flat_map(|it| [(it, true), (it, false)])
    {
        let server = start().await;
        let [mut host] = gather(&server, protocol).await;
        let desktop = device(&server, 2, protocol);
        let mut old = desktop.join("multiplayer").await;
        old.call_ok("JoinRoom", (ROOM,)).await;

        let successor = if same_instance {
            desktop
        } else {
            device(&server, 2, protocol)
        };
        let mut new = successor.join("multiplayer").await;
        new.call_ok("JoinRoom", (ROOM,)).await;
        assert_eq!(
            targets(&mut host).await,
            ["UserJoined", "UserLeft", "UserJoined"]
        );

        old.send("LeaveRoom", ());
        old.close().await;
        new.call_ok("ChangeState", (READY,)).await;
        assert_eq!(
            events(&mut host).await,
            [json!(["UserStateChanged", 2, READY])]
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_login_on_another_hub_takes_the_member_out_too() {
    let server = start().await;
    let [mut host, _guest] = gather(&server, Protocol::Json).await;
    let _laptop = server.login("2").join("metadata").await;
    assert_eq!(targets(&mut host).await, ["UserLeft"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_join_that_hangs_at_the_backend_is_over_before_the_next_login_joins() {
    let (server, website) = start_in("").await;
    let [mut host] = gather(&server, Protocol::Json).await;
    let mut desktop = connect(&server, 2).await;
    website.hang();
    let joining = desktop.start_call("JoinRoom", (ROOM,));
    desktop.expect_no_events().await;

    website.answer_from("");
    connect(&server, 2).await.call_ok("JoinRoom", (ROOM,)).await;
    assert!(desktop.finish_call::<Value>(joining).await.is_err());
    assert_eq!(targets(&mut host).await, ["UserJoined", "UserLeft"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_who_freezes_or_never_finishes_does_not_keep_the_others_from_their_results() {
    for (freezes, minutes) in [(true, 1), (false, 120)] {
        let server = start().await;
        let mut members = gather(&server, Protocol::MessagePack).await;
        start_playing(&mut members).await;
        let [mut host, mut guest] = members;
        guest.call_ok("ChangeState", (FINISHED_PLAY,)).await;
        assert_eq!(targets(&mut guest).await, ["UserStateChanged"]);
        if freezes {
            host.freeze();
        }
        server.advance(Duration::from_mins(minutes)).await;
        assert!(targets(&mut guest).await.contains(&"ResultsReady".into()));

        drop((host, guest));
        server.expect_nothing_left().await;
    }
}
