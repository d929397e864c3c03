//! Keeps `osu_builds.users`: how many users are online with each release of the game.
//!
//! A metadata connection joins a group named by its build's hash, and the groups are counted.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::time::sleep;

use crate::osu::BackendError;
use crate::osu::access::{BuildHash, build_of};
use crate::osu::metadata::MetadataHub;
use crate::osu::web::database::{Database, Sql, sql};
use crate::{Connection, HubError, ServerHandle};

const PERIOD: Duration = Duration::from_secs(5 * 60);

/// How soon a count that failed is made again.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The releases of the streams lazer and tachyon, which are what osu-web shows counts for.
const RELEASES: Sql = sql!(
    "SELECT build_id, version, users FROM osu_builds \
    WHERE allow_bancho = 1 AND stream_id IN (7, 17) AND version IS NOT NULL"
);

/// Each release has a build for each platform, such as `2026.1.0-lazer-linux`.
const PLATFORM_BUILDS: Sql = sql!(
    "SELECT version, hash FROM osu_builds \
    WHERE allow_bancho = 1 AND stream_id IS NULL AND version IS NOT NULL AND hash IS NOT NULL"
);

fn users_of(hash: BuildHash) -> String {
    format!("build:{:032x}", u128::from_be_bytes(hash))
}

/// Makes a connection count towards its build.
pub(super) async fn join(connection: &Connection<MetadataHub>) -> Result<(), HubError> {
    match build_of(connection) {
        Some(hash) => connection.join(&users_of(hash)).await,
        None => Ok(()),
    }
}

/// Writes the counts periodically, but not during a drain, when they would fall to zero.
pub(super) async fn keep_writing(database: &Database, server: &ServerHandle) {
    let mut was_failing = false;
    loop {
        let written = write(database, server).await;
        if let (Err(error), false) = (&written, was_failing) {
            log::warn!("cannot count the users of builds: {error}");
        }
        was_failing = written.is_err();
        sleep(if was_failing { RETRY_AFTER } else { PERIOD }).await;
    }
}

async fn write(database: &Database, server: &ServerHandle) -> Result<(), BackendError> {
    let mut hashes: HashMap<String, BTreeSet<BuildHash>> = HashMap::new();
    for (version, hash) in database
        .rows::<(String, BuildHash)>(PLATFORM_BUILDS, ())
        .await?
    {
        let parts = version
            .split_once("-lazer-")
            .or(version.split_once("-tachyon-"));
        if let Some((release, _)) = parts {
            hashes.entry(release.into()).or_default().insert(hash);
        }
    }
    let clients = server.clients::<MetadataHub>();
    for (id, version, stored) in database.rows::<(i64, String, usize)>(RELEASES, ()).await? {
        let mut users = 0;
        for &hash in hashes.get(&version).into_iter().flatten() {
            users += clients.count(&users_of(hash)).await?;
        }
        if users != stored && !server.is_draining() {
            let sql = sql!("UPDATE osu_builds SET users = ? WHERE build_id = ?");
            database.execute(sql, (users, id)).await?;
        }
    }
    Ok(())
}
