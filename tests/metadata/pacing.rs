//! How fast a user's presence may change.

use tokio::time::Instant;

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_flood_of_changes_arrives_slowly_and_whole_despite_reconnects() {
    let server = start().await;
    let mut watcher = watcher(&server).await;
    let (began, mut expected) = (Instant::now(), Vec::new());

    for _ in 0..2 {
        let mut user = join_as(&server, 1, ONLINE).await;
        expected.push(seen(1, ONLINE, NIL));
        for name in 0..18 {
            user.send("UpdateActivity", (in_lobby(&name.to_string()),));
            expected.push(seen(1, ONLINE, in_lobby(&name.to_string())));
        }
        user.call_ok("UpdateStatus", (HIDDEN,)).await;
        expected.push(gone(1));
    }

    assert_eq!(began.elapsed().as_secs(), 5);
    assert_eq!(events(&mut watcher).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn calls_that_tell_nobody_else_never_wait() {
    let server = start().await;
    let mut visible = join_as(&server, 1, ONLINE).await;
    let mut hidden = join_as(&server, 2, HIDDEN).await;
    let began = Instant::now();

    for _ in 0..100 {
        visible.call_ok("UpdateStatus", (ONLINE,)).await;
        hidden.call_ok("UpdateActivity", (in_lobby("a"),)).await;
    }

    assert_eq!(began.elapsed().as_secs(), 0);
}
