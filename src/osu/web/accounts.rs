//! Who may enter, by osu-web's tokens and builds, and the history of their logins.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::database::sql;
use super::held::Held;
use super::service::Outcome;
use super::writes::{Write, Writer, Writes};
use super::{Database, Variables};
use crate::osu::Answer;
use crate::osu::access::{Accounts, BuildHash, TokenWatch};

/// How long a token that passed a negotiate may go on to its connection without another query.
const TOKEN_TIME: Duration = Duration::from_secs(10);
/// How long a change of status waits for its write, which then goes on behind it.
const STATUS_WAIT: Duration = Duration::from_secs(1);
const BUILD_TIME: Duration = Duration::from_mins(30);
const EXEMPTION_TIME: Duration = Duration::from_mins(10);

pub(super) struct WebAccounts {
    database: Database,
    /// The groups whose members may use any build, with commas. `None` if builds are not checked.
    exempt_groups: Option<String>,
    live_tokens: Recent<(String, i32)>,
    allowed_builds: Recent<BuildHash>,
    exempt_users: Recent<i32>,
    logins: Writer<Login>,
    visibilities: Writer<Visibility>,
    /// The users whose tokens are watched for revocations.
    pub watched: Held<i32>,
}

/// A row of the history of logins.
#[derive(Serialize, Deserialize)]
struct Login {
    user: i32,
    address: String,
    /// In seconds since 1970.
    at: i64,
}

impl Write for Login {
    const KIND: &str = "login";
    const LIMIT: i64 = 16_384;
    type Target = Database;

    fn describe(&self) -> String {
        let Self { user, address, at } = self;
        format!("the login of user {user} from {address} at {at}")
    }

    async fn store(&self, database: &Database, is_repeat: bool) -> Outcome {
        let row = (self.user, &self.address, self.at);
        // The table has no key that would refuse a repeat.
        let sql = sql!(
            "SELECT 1 FROM osu_logins WHERE user_id = ? AND ip = ? AND date = FROM_UNIXTIME(?)"
        );
        if is_repeat && database.row::<u8>(sql, row).await?.is_some() {
            return Ok(());
        }
        let sql =
            sql!("INSERT INTO osu_logins (user_id, ip, date) VALUES (?, ?, FROM_UNIXTIME(?))");
        database.execute(sql, row).await
    }
}

/// Whether the website shows a user as online.
#[derive(Serialize, Deserialize)]
struct Visibility {
    user: i32,
    shown: bool,
}

impl Write for Visibility {
    const KIND: &str = "visibility";
    const LIMIT: i64 = 16_384;
    /// The user may have changed it on the website since.
    const PATIENCE: Duration = Duration::from_hours(1);
    type Target = Database;

    fn describe(&self) -> String {
        let Self { user, shown } = self;
        format!("user_allow_viewonline = {shown} for user {user}")
    }

    fn queue(&self) -> Option<String> {
        Some(format!("user {}", self.user))
    }

    async fn store(&self, database: &Database, _: bool) -> Outcome {
        let sql = sql!("UPDATE phpbb_users SET user_allow_viewonline = ? WHERE user_id = ?");
        database.execute(sql, (self.shown, self.user)).await
    }
}

impl WebAccounts {
    pub fn new(database: Database, writes: &Arc<Writes>, variables: &Variables) -> Self {
        let groups = variables.numbers("CLIENT_CHECK_VERSION_EXEMPT_GROUPS");
        let groups = groups.iter().map(u32::to_string);
        let checked = variables.switch("CLIENT_CHECK_VERSION");
        Self {
            logins: writes.writer(database.clone()),
            visibilities: writes.writer(database.clone()),
            watched: Held::new(),
            database,
            exempt_groups: checked.then(|| groups.collect::<Vec<_>>().join(",")),
            live_tokens: Recent::new(TOKEN_TIME),
            allowed_builds: Recent::new(BUILD_TIME),
            exempt_users: Recent::new(EXEMPTION_TIME),
        }
    }
}

impl Accounts for WebAccounts {
    fn token_is_live<'a>(&'a self, id: &'a str, user: i32, upgrading: bool) -> Answer<'a, bool> {
        Box::pin(async move {
            let token = (id.to_owned(), user);
            if upgrading && self.live_tokens.contains(&token) {
                return Ok(true);
            }
            let sql = sql!(
                "SELECT 1 FROM oauth_access_tokens
                       WHERE id = ? AND user_id = ? AND NOT revoked AND expires_at > NOW()"
            );
            let is_live = self.database.row::<i32>(sql, (id, user)).await?.is_some();
            self.live_tokens.set(token, is_live && !upgrading);
            Ok(is_live)
        })
    }

    fn referee<'a>(&'a self, token_id: &'a str, user: Option<i32>) -> Answer<'a, Option<i32>> {
        Box::pin(async move {
            if let Some(user) = user {
                return Ok(self
                    .token_is_live(token_id, user, false)
                    .await?
                    .then_some(user));
            }
            let sql = sql!(
                "SELECT COALESCE(scopes, ''), clients.user_id FROM oauth_access_tokens tokens
                       JOIN oauth_clients clients ON clients.id = client_id
                       WHERE tokens.id = ? AND NOT tokens.revoked AND expires_at > NOW()"
            );
            let row: Option<(String, Option<i32>)> = self.database.row(sql, (token_id,)).await?;
            let is_delegated = |scopes: &str| {
                serde_json::from_str::<Vec<String>>(scopes)
                    .is_ok_and(|it| it.iter().any(|it| it == "delegate"))
            };
            Ok(row
                .filter(|(scopes, _)| is_delegated(scopes))
                .and_then(|(_, owner)| owner))
        })
    }

    fn watch_tokens(&self, user: i32) -> TokenWatch {
        self.watched.hold(user)
    }

    fn checks_builds(&self) -> bool {
        self.exempt_groups.is_some()
    }

    fn may_use_build(&self, user: i32, build: Option<BuildHash>) -> Answer<'_, bool> {
        Box::pin(async move {
            let known_build = build.is_some_and(|hash| self.allowed_builds.contains(&hash));
            if known_build || self.exempt_users.contains(&user) {
                return Ok(true);
            }
            // Several builds can have one hash, and then each must be allowed.
            let sql = sql!(
                "SELECT
                (SELECT COALESCE(MIN(allow_bancho <> 0), 0) FROM osu_builds WHERE hash = UNHEX(?)),
                EXISTS (SELECT 1 FROM phpbb_user_group
                        WHERE user_id = ? AND FIND_IN_SET(group_id, ?))"
            );
            let hex = build.map(|hash| format!("{:032x}", u128::from_be_bytes(hash)));
            let row = self.database.row(sql, (hex, user, &self.exempt_groups));
            let (allowed, exempt): (bool, bool) = row.await?.unwrap_or_default();
            if let Some(hash) = build {
                self.allowed_builds.set(hash, allowed);
            }
            self.exempt_users.set(user, exempt);
            Ok(allowed || exempt)
        })
    }

    fn record_login(&self, user: i32, address: IpAddr) {
        let (address, at) = (
            address.to_canonical().to_string(),
            Timestamp::now().as_second(),
        );
        self.logins.add(Login { user, address, at });
    }

    fn show_online(&self, user: i32, shown: bool) -> Answer<'_, ()> {
        let stored = self.visibilities.add(Visibility { user, shown });
        Box::pin(async {
            let stored = timeout(STATUS_WAIT, stored).await.unwrap_or(Ok(Ok(())));
            Ok(stored.map_err(|_| "the server is stopping")??)
        })
    }
}

/// A bounded set that forgets each entry after a fixed time.
struct Recent<T> {
    lifetime: Duration,
    entries: Mutex<LruCache<T, Instant>>,
}

impl<T: Hash + Eq> Recent<T> {
    const CAPACITY: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

    fn new(lifetime: Duration) -> Self {
        let entries = Mutex::new(LruCache::new(Self::CAPACITY));
        Self { lifetime, entries }
    }

    fn contains(&self, entry: &T) -> bool {
        let added = self.entries.lock().peek(entry).copied();
        added.is_some_and(|added| added.elapsed() < self.lifetime)
    }

    fn set(&self, entry: T, present: bool) {
        if present {
            self.entries.lock().put(entry, Instant::now());
        } else {
            self.entries.lock().pop(&entry);
        }
    }
}
