//! Who may invite whom, and how often.

use super::*;

const WORLD: &str = "
open = false
beatmaps = [{ id = 75, set_id = 1 }]
users = [
    { id = 1, blocks = [3] },
    { id = 2, restricted = true, blocks = [1] },
    { id = 3 },
    { id = 4, blocks = [1], takes_messages_from_strangers = false },
    { id = 5, takes_messages_from_strangers = false },
    { id = 6, takes_messages_from_strangers = false, friends = [1] },
]";

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_the_invited_user_gets_the_room_and_its_password() {
    let server = start().await;
    let mut host = connect(&server, 1).await;
    let mut invited = connect(&server, 2).await;
    host.call_ok("CreateRoom", new_room("secret")).await;
    host.call_ok("InvitePlayer", (2,)).await;
    host.call_ok("InvitePlayer", (3,)).await;
    assert_eq!(
        events(&mut invited).await,
        [json!(["Invited", 1, ROOM, "secret"])]
    );
    host.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_invitation_respects_restrictions_blocks_and_privacy() {
    let blocked = "Cannot perform action due to user being blocked.";
    let private = "Cannot perform action because user has disabled non-friend communications.";
    let (server, _) = start_in(WORLD).await;
    let mut inviter = connect(&server, 1).await;
    for (user, reason) in [
        (2, "Can't perform that action on a restricted user."),
        (3, blocked),
        (4, blocked),
        (5, private),
        (99, private),
        (6, NOT_IN_ROOM),
    ] {
        assert_eq!(shown(&mut inviter, "InvitePlayer", (user,)).await, reason);
    }
    inviter.call_ok("CreateRoom", new_room("")).await;
    inviter.call_ok("InvitePlayer", (6,)).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_new_room_and_a_new_connection_gain_no_invitations() {
    let server = start().await;
    let [mut host] = gather(&server, Protocol::Json).await;
    let mut invited = connect(&server, 2).await;
    for _ in 0..20 {
        host.call_ok("InvitePlayer", (2,)).await;
    }
    host.close().await;
    let mut host = connect(&server, 1).await;
    host.call_ok("CreateRoom", new_room("")).await;
    let reason = shown(&mut host, "InvitePlayer", (2,)).await;
    assert_eq!(
        reason,
        "Too many invitations. Please wait a moment and try again."
    );
    server.advance(Duration::from_secs(3)).await;
    host.call_ok("InvitePlayer", (2,)).await;
    assert_eq!(invited.take_events().await.len(), 21);
}
