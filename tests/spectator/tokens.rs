//! Which score tokens a connection may use.

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_token_works_only_between_its_begin_and_its_end() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;
    player.call_ok(END, (11, PASSED)).await;
    player.call_ok("BeginPlaySession", (12, playing(7))).await;
    watcher.take_events().await;

    for token in [11, 12, 13] {
        assert_eq!(refusal(&mut player, SEND, (token, bundle(1))).await, "");
        assert_eq!(refusal(&mut player, END, (token, PASSED)).await, "");
    }

    watcher.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn ending_the_attempt_before_a_retry_leaves_the_retry_playing() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;
    player.call_ok(BEGIN, (12, playing(8))).await;

    player.call_ok(SEND, (11, bundle(1))).await;
    player.call_ok(END, (11, QUIT)).await;
    assert_eq!(refusal(&mut player, SEND, (11, bundle(2))).await, "");
    player.call_ok(END, (12, PASSED)).await;

    let expected = [began(7), began(8), frames(1), finished(8, PASSED)];
    assert_eq!(events(&mut watcher).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_third_token_closes_the_oldest_even_if_that_was_repeated() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    for token in [11, 12, 11, 13] {
        player.call_ok(BEGIN, (token, playing(7))).await;
    }

    assert_eq!(events(&mut watcher).await, vec![began(7); 4]);
    assert_eq!(refusal(&mut player, SEND, (11, bundle(1))).await, "");
    player.call_ok(SEND, (12, bundle(1))).await;
    player.call_ok(SEND, (13, bundle(1))).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_token_belongs_to_its_user() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;

    let mut other = join(&server, 3).await;
    assert_eq!(refusal(&mut other, SEND, (11, bundle(666))).await, "");
    assert_eq!(refusal(&mut other, END, (11, QUIT)).await, "");
    other.call_ok(BEGIN, (11, playing(8))).await;
    other.call_ok(SEND, (11, bundle(666))).await;
    other.call_ok(END, (11, QUIT)).await;

    player.call_ok(SEND, (11, bundle(1))).await;
    player.call_ok(END, (11, PASSED)).await;
    let expected = [began(7), frames(1), finished(7, PASSED)];
    assert_eq!(events(&mut watcher).await, expected);
}
