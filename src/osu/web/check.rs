//! `oneseat check --osu-web`: tries each service in a way that changes nothing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use reqwest::StatusCode;

use super::database::{Sql, sql};
use super::interop::{Interop, InteropError};
use super::service::ServiceError;
use super::{Database, OsuWeb};
use crate::osu::Backend;

/// What works, or else what to mend.
pub(crate) type Finding = Result<String, String>;

impl OsuWeb {
    pub async fn check(&self) -> Vec<Finding> {
        let (mut findings, redis, interop, replays) = tokio::join!(
            self.check_mysql(),
            self.check_redis(),
            interop(&self.interop),
            self.replays.check()
        );
        findings.extend([redis, interop, replays, self.writes.check()]);
        findings
    }

    async fn check_mysql(&self) -> Vec<Finding> {
        let (database, address) = (&self.database, self.database.address());
        let version = match database.row::<String>(sql!("SELECT VERSION()"), ()).await {
            Ok(version) => version.unwrap_or_default(),
            Err(error) => {
                return vec![Err(format!(
                    "{address}: {error}. Check DB_HOST, DB_PORT, DB_USER, DB_PASS and DB_NAME, \
                     or DB_CONNECTION_STRING."
                ))];
            }
        };
        let tls = if database.is_encrypted() {
            "over"
        } else {
            "without"
        };
        let mut findings = vec![Ok(format!(
            "MySQL {version} answers at {address}, {tls} TLS."
        ))];
        findings.extend(statements(database).await);
        if let Err(error @ ServiceError::Unavailable(_)) = database.probe(&mut None).await {
            findings.push(Err(format!(
                "{address} takes no writes: {error}. Name the primary."
            )));
        }
        let bot = self.bot;
        if let Ok(user) = database.user(bot).await
            && user.is_none_or(|it| it.restricted)
        {
            findings.push(Err(format!(
                "User {bot}, who would own ranked rooms, is missing or restricted. \
                 Check BANCHO_BOT_USER_ID."
            )));
        }
        findings
    }

    async fn check_redis(&self) -> Finding {
        let address = self.redis.address();
        let attempt = async {
            self.redis.try_every_command().await?;
            self.processed.subscription().await.map(drop)
        };
        match attempt.await {
            Ok(()) => Ok(format!("Redis answers at {address}.")),
            Err(cause) => Err(format!(
                "{address}: {cause}. REDIS_HOST must name the primary, and an account that may \
                 subscribe and use the keys oneseat:*."
            )),
        }
    }
}

/// Prepares every statement that the server has, for which MySQL checks its syntax, its tables and
/// columns, and the account's rights.
async fn statements(database: &Database) -> Vec<Finding> {
    let all = BTreeSet::from_iter(inventory::iter::<Sql>().map(|it| it.0));
    let mut faults = BTreeSet::new();
    for &sql in &all {
        match database.prepare(sql).await {
            Ok(()) => {}
            Err(ServiceError::Refused(fault)) => drop(faults.insert(fault)),
            Err(outage) => return vec![Err(format!("{outage}."))],
        }
    }
    if faults.is_empty() {
        return vec![Ok(format!("All {} statements can be run.", all.len()))];
    }
    let advice = "Run osu-web's migrations, and let this account read and write its tables.";
    faults
        .iter()
        .map(|it| Err(format!("{it}. {advice}")))
        .collect()
}

/// Whether a file can be made in a folder, or else in the nearest one above it that exists.
pub(super) fn is_writable(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|it| it.exists());
    let name = format!(".oneseat-{:016x}", rand::random::<u64>());
    let probe = nearest.unwrap_or(Path::new(".")).join(name);
    File::create_new(&probe).and_then(|_| fs::remove_file(&probe))
}

/// osu-web answers the probe with 404, as any other web server would. So the same request must
/// then fail with a wrong signature.
async fn interop(interop: &Interop) -> Finding {
    let is_forbidden = |error: &InteropError| {
        matches!(
            error,
            InteropError::Signature(_) | InteropError::Refused(StatusCode::FORBIDDEN, _)
        )
    };
    let origin = interop.origin();
    let advice = match interop.probe().await {
        Ok(_) | Err(InteropError::Refused(StatusCode::NOT_FOUND, _)) => {
            let wrongly_signed = interop.with_wrong_secret().probe().await;
            if wrongly_signed.is_err_and(|error| is_forbidden(&error)) {
                return Ok(format!("osu-web accepts our signature at {origin}."));
            }
            "this server checks no signature, so it is not osu-web. Check SHARED_INTEROP_DOMAIN"
                .into()
        }
        Err(error @ InteropError::Signature("expired_signature")) => {
            format!("{error}. Set this machine's clock and osu-web's to within 5 minutes")
        }
        Err(error) if is_forbidden(&error) => format!(
            "{error}. SHARED_INTEROP_SECRET must be osu-web's, and no proxy may change the scheme \
             or the host"
        ),
        Err(error) => format!("{error}. Check SHARED_INTEROP_DOMAIN"),
    };
    Err(format!("{origin}: {advice}."))
}
