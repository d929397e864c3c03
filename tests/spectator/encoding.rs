//! The game's own bytes, built by hand since no general codec writes its mod settings.

use oneseat::encoding::Protocol;

use super::*;

/// `DT` with an f64 setting, then `DA` with an f32, a five-byte integer, a flag, text and nil.
const MODS: &[u8] = b"\x92\
    \x92\xa2DT\x91\xacspeed_change\xcb\x3f\xf4\0\0\0\0\0\0\
    \x92\xa2DA\x95\xa1f\xca\x3d\xcc\xcc\xcd\xa1i\xd2\0\0\0\x02\xa1b\xc3\xa1s\xa1x\xa1n\xc0";

fn mods() -> Value {
    json!([
        { "acronym": "DT", "settings": { "speed_change": 1.25 } },
        { "acronym": "DA", "settings": { "f": 0.1, "i": 2, "b": true, "s": "x", "n": null } },
    ])
}

/// [`state`] for beatmap 7, with these mods.
fn packed_state(mods: &[u8], state: i32) -> Vec<u8> {
    [
        b"\x95\x07\x00",
        mods,
        &[state as u8],
        b"\x82\x05\x64\x63\x01",
    ]
    .concat()
}

/// The header of [`bundle`] for a score of 1, up to its mods.
const HEADER_START: &[u8] = b"\x01\xcb\x3f\xe0\0\0\0\0\0\0\x03\x04\x82\x01\x07\x05\x06\
    \x95\xcb\x3f\xf0\0\0\0\0\0\0\xcb\x40\0\0\0\0\0\0\0\x08\
    \xcb\x40\x10\0\0\0\0\0\0\xcb\x40\x20\0\0\0\0\0\0\
    \x92\xc7\x0c\xff\0\0\0\0\xff\xff\xff\xf1\x88\x6e\x09\x00\x00";
const FRAMES: &[u8] = b"\x91\x94\xcb\x40\x30\0\0\0\0\0\0\xca\x3d\xcc\xcc\xcd\xc0\x11";

fn packed_bundle(mods: &[u8]) -> Vec<u8> {
    [b"\x92\x9a", HEADER_START, mods, b"\x09\x91\x0a", FRAMES].concat()
}

async fn game(server: &TestServer, user: i32) -> Client {
    let device = server.login(&user.to_string());
    device
        .with_protocol(Protocol::MessagePack)
        .join("spectator")
        .await
}

async fn watching_game(server: &TestServer, user: i32) -> Client {
    let mut client = game(server, user).await;
    client.call_ok("StartWatchingUser", (PLAYER,)).await;
    client
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn mod_settings_reach_watchers_byte_for_byte_in_every_message() {
    let server = start().await;
    let (mut player, mut early) = (game(&server, PLAYER).await, watching_game(&server, 2).await);
    expect_packed(
        &mut player,
        "UserStartedWatching",
        &[b"\x91\x92\x02\xa5user2"],
    )
    .await;
    let [playing, passed, quit] = [PLAYING, PASSED, QUIT].map(|state| packed_state(MODS, state));
    let (user, token, bundle) = (b"\x01", b"\x0b", packed_bundle(MODS));

    send_packed(&mut player, BEGIN, &[token, &playing]);
    expect_packed(&mut early, "UserBeganPlaying", &[user, &playing]).await;
    let mut late = watching_game(&server, 3).await;
    expect_packed(&mut late, "UserBeganPlaying", &[user, &playing]).await;
    send_packed(&mut player, SEND, &[token, &bundle]);
    expect_packed(&mut early, "UserSentFrames", &[user, &bundle]).await;
    send_packed(&mut player, END, &[token, &[PASSED as u8]]);
    expect_packed(&mut early, "UserFinishedPlaying", &[user, &passed]).await;

    send_packed(&mut player, "BeginPlaySession", &[token, &playing]);
    send_packed(&mut player, "SendFrameData", &[&bundle]);
    expect_packed(&mut early, "UserSentFrames", &[user, &bundle]).await;
    send_packed(&mut player, "EndPlaySession", &[&passed]);
    expect_packed(&mut early, "UserFinishedPlaying", &[user, &passed]).await;

    send_packed(&mut player, BEGIN, &[token, &playing]);
    expect_packed(&mut early, "UserBeganPlaying", &[user, &playing]).await;
    drop(player);
    expect_packed(&mut early, "UserFinishedPlaying", &[user, &quit]).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_browser_watches_a_game() {
    let server = start().await;
    let (mut player, mut browser) = (game(&server, PLAYER).await, watcher(&server, 2).await);

    send_packed(&mut player, BEGIN, &[b"\xc0", &packed_state(MODS, PLAYING)]);
    send_packed(&mut player, SEND, &[b"\xc0", &packed_bundle(MODS)]);

    let expected = [
        with(began(7), "/2/mods", mods()),
        with(frames(1), "/2/header/mods", mods()),
    ];
    assert_eq!(events(&mut browser).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_number_that_json_cannot_hold_reaches_a_browser_as_zero() {
    let server = start().await;
    let (mut player, mut browser) = (game(&server, PLAYER).await, watcher(&server, 2).await);
    let mut bundle = packed_bundle(MODS);
    let accuracy = 4..12;
    bundle[accuracy].copy_from_slice(&f64::NAN.to_be_bytes());

    send_packed(&mut player, BEGIN, &[b"\xc0", &packed_state(MODS, PLAYING)]);
    send_packed(&mut player, SEND, &[b"\xc0", &bundle]);

    assert_eq!(events(&mut browser).await[1][2]["header"]["accuracy"], 0.0);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_game_watches_a_browser() {
    let server = start().await;
    let (mut browser, mut game) = (join(&server, PLAYER).await, watching_game(&server, 2).await);
    let mods = json!([{ "acronym": "RD", "settings": { "seed": 2 } }, { "acronym": "HD" }]);
    let packed_mods = b"\x92\x92\xa2RD\x91\xa4seed\xd2\0\0\0\x02\x92\xa2HD\x90";

    browser.send(BEGIN, (NIL, with(playing(7), "/mods", mods.clone())));
    let state = packed_state(packed_mods, PLAYING);
    expect_packed(&mut game, "UserBeganPlaying", &[b"\x01", &state]).await;

    browser.send(SEND, (NIL, with(bundle(1), "/header/mods", mods)));
    expect_packed(
        &mut game,
        "UserSentFrames",
        &[b"\x01", &packed_bundle(packed_mods)],
    )
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn short_records_are_filled_in_and_long_ones_are_trimmed() {
    let server = start().await;
    let (mut player, mut watcher) = (game(&server, PLAYER).await, watching_game(&server, 2).await);

    send_packed(&mut player, BEGIN, &[b"\xc0", b"\x92\x07\x00"]);
    expect_packed(
        &mut watcher,
        "UserBeganPlaying",
        &[b"\x01", b"\x95\x07\x00\x90\x00\x80"],
    )
    .await;

    let older = [b"\x92\x98", HEADER_START, MODS, FRAMES].concat();
    let newer = [
        b"\x93\x9b",
        HEADER_START,
        MODS,
        b"\xc0\xc0\x91\x01",
        FRAMES,
        b"\xc3",
    ]
    .concat();
    let relayed = [b"\x92\x9a", HEADER_START, MODS, b"\xc0\xc0", FRAMES].concat();
    for bundle in [older, newer] {
        send_packed(&mut player, SEND, &[b"\xc0", &bundle]);
        expect_packed(&mut watcher, "UserSentFrames", &[b"\x01", &relayed]).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn one_senders_bad_bytes_reach_nobody() {
    let server = start().await;
    let mut watcher = watching_game(&server, 2).await;
    let with_settings = |settings: &[u8]| packed_bundle(&[b"\x91\x92\xa2DT", settings].concat());
    let whole = packed_bundle(MODS);

    for bad in [
        with_settings(b"\xc0"),
        with_settings(b"\x81\xa1k\x01"),
        with_settings(b"\x92\xa1k\x01"),
        with_settings(b"\x91\x01\x01"),
        with_settings(b"\x91\xa1k\xc1"),
        with_settings(b"\x91\xa1k\xa1\xff"),
        with_settings(b"\x91\xa1k\xd4\x05\x00"),
        with_settings(b"\x91\xa1k\xdd\xff\xff\xff\xff"),
        with_settings(&[b"\x91\xa1k", &[0x91; 1000][..], b"\x01"].concat()),
        whole[..whole.len() - 1].to_vec(),
    ] {
        let mut player = game(&server, PLAYER).await;
        send_packed(&mut player, SEND, &[b"\xc0", &bad]);
        assert!(watcher.take_events().await.is_empty(), "{bad:02x?}");
        player.close().await;
    }

    let mut player = game(&server, PLAYER).await;
    send_packed(&mut player, SEND, &[b"\xc0", &whole]);
    expect_packed(&mut watcher, "UserSentFrames", &[b"\x01", &whole]).await;
}
