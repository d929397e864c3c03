//! Ends the connections of tokens that osu-web has revoked. It announces nothing, so this polls.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::database::{Database, Sql, sql};
use super::held::Held;
use super::service::{Outcome, persistently};
use crate::ServerHandle;

const PERIOD: Duration = Duration::from_secs(15);
const BATCH: usize = 100;
/// A login may still be on its way when its token is first found, so each is ended twice.
const KICKS: u8 = 2;

macro_rules! ten_times {
    ($it:expr) => {
        concat!($it, $it, $it, $it, $it, $it, $it, $it, $it, $it)
    };
}

/// The revoked tokens that act for a batch of users, as their own or through their OAuth clients.
///
/// osu-web also revokes a token when it is refreshed, which the game does in the token's last
/// minute or later. That must not log its player out.
const REVOKED: Sql = sql!(
    "SELECT id, user_id FROM oauth_access_tokens
     WHERE revoked = 1 AND expires_at > NOW() + INTERVAL 1 MINUTE AND user_id IN (0",
    ten_times!(ten_times!(", ?")),
    ") UNION ALL SELECT tokens.id, clients.user_id FROM oauth_clients clients
     STRAIGHT_JOIN oauth_access_tokens tokens ON tokens.client_id = clients.id
     WHERE tokens.user_id IS NULL AND tokens.revoked = 1
         AND expires_at > NOW() + INTERVAL 1 MINUTE AND clients.user_id IN (0",
    ten_times!(ten_times!(", ?")),
    ")"
);

/// This goes by the node's users and not by their tokens, since a connection can change its own.
pub(super) async fn keep_enforcing(users: &Held<i32>, database: &Database, server: &ServerHandle) {
    let mut kicked = HashMap::new();
    loop {
        sleep(PERIOD).await;
        let revoked = match persistently(async || find(&users.keys(), database).await).await {
            Ok(revoked) => revoked,
            Err(error) => {
                log::warn!("cannot look for revoked tokens: {error}");
                continue;
            }
        };
        let before = std::mem::take(&mut kicked);
        let due = revoked.into_iter().filter(|(token, _)| {
            let times = before.get(token).copied().unwrap_or(0);
            kicked.insert(token.clone(), KICKS.min(times + 1));
            times < KICKS
        });
        // A kick waits seconds for a silent node. It fails only for other nodes, which look
        // for themselves.
        let kick = async |(token, user): (String, i32)| {
            let _ = server.kick_token(&user.to_string().into(), &token).await;
        };
        stream::iter(due).for_each_concurrent(BATCH, kick).await;
    }
}

async fn find(users: &[i32], database: &Database) -> Outcome<Vec<(String, i32)>> {
    let mut revoked = Vec::new();
    for batch in users.chunks(BATCH) {
        let padded = Vec::from_iter(batch.iter().copied().cycle().take(BATCH));
        let found: Vec<(String, i32)> = database.rows(REVOKED, padded.repeat(2)).await?;
        revoked.extend(found);
    }
    Ok(revoked)
}
