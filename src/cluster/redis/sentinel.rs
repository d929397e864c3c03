//! Asks Redis Sentinel where the primary is.

use std::io;
use std::time::Duration;

use futures_util::future::join_all;
use redis::{
    ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult, make_extension_error,
};
use tokio::time::{sleep, timeout};

use super::command;
use super::dialer::{Dialer, relocate};

const DEFAULT_PORT: u16 = 26379;
/// How long one Sentinel may take to answer.
const DEADLINE: Duration = Duration::from_secs(1);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Sentinels {
    sentinels: Vec<ConnectionInfo>,
    /// Their name for the primary.
    name: String,
}

impl Sentinels {
    /// Reads `[USER:PASSWORD@]HOST[:PORT],.../NAME[/DB][?OPTIONS]`. Also returns how to log in to
    /// the primary, with the first Sentinel's address in place of its own.
    pub fn parse(scheme: &str, url: &str) -> Option<(Self, ConnectionInfo)> {
        let (url, options) = url.split_once('?').unwrap_or((url, ""));
        let (authority, path) = url.split_once('/')?;
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (name, database) = path.split_once('/').unwrap_or((path, ""));
        let sentinel = |host: &str| {
            let info = match host.trim() {
                host if host.contains(':') && !host.ends_with(']') => format!("{scheme}://{host}"),
                host => format!("{scheme}://{host}:{DEFAULT_PORT}"),
            };
            let info = info.into_connection_info().ok()?;
            let mut settings = info.redis_settings().clone();
            // A password's `+` is no space, here as in the rest of the URL.
            for (option, value) in form_urlencoded::parse(options.replace('+', "%2B").as_bytes()) {
                settings = match &*option {
                    "sentinel_username" => settings.set_username(value),
                    "sentinel_password" => settings.set_password(value),
                    _ => return None,
                };
            }
            Some(info.set_redis_settings(settings))
        };
        let sentinels: Vec<_> = hosts.split(',').map(sentinel).collect::<Option<_>>()?;
        let primary = format!("{scheme}://{login}primary/{database}")
            .into_connection_info()
            .ok()?;
        let primary = primary.set_addr(sentinels.first()?.addr().clone());
        let name = name.to_owned();
        (!name.is_empty()).then_some((Self { sentinels, name }, primary))
    }

    /// The address that most Sentinels give, since one that was cut off may name an old primary.
    pub async fn find_primary(&self, dialer: &Dialer) -> RedisResult<ConnectionAddr> {
        let answers = join_all(
            self.sentinels
                .iter()
                .map(|sentinel| self.ask(dialer, sentinel)),
        )
        .await;
        let named: Vec<_> = answers.iter().flatten().cloned().collect();
        let votes = |answer: &RedisResult<_>| match answer {
            Ok(address) => named.iter().filter(|other| *other == address).count() + 1,
            // A refusal says more than a Sentinel that is down.
            Err(error) => usize::from(!error.is_io_error()),
        };
        let best = answers.into_iter().max_by_key(votes);
        best.unwrap_or_else(|| Err(io::Error::other("there is no Sentinel").into()))
    }

    pub async fn wait_for_fail_over(&self, dialer: &Dialer, from: &ConnectionAddr) {
        loop {
            sleep(CHECK_INTERVAL).await;
            if let Ok(to) = self.find_primary(dialer).await
                && to != *from
            {
                return log::warn!("Sentinel has moved the primary from {from} to {to}");
            }
        }
    }

    async fn ask(&self, dialer: &Dialer, sentinel: &ConnectionInfo) -> RedisResult<ConnectionAddr> {
        let asking = async {
            let mut connection = dialer.open(sentinel.clone(), None).await?;
            let question = command("SENTINEL", ("GET-MASTER-ADDR-BY-NAME", &self.name));
            question
                .query_async::<Option<(String, u16)>>(&mut connection)
                .await
        };
        let answer = timeout(DEADLINE, asking).await.map_err(io::Error::from)??;
        let unknown = || make_extension_error("NOPRIMARY".to_owned(), Some(self.name.clone()));
        // The primary is reached as the Sentinels are, with or without TLS.
        let (host, port) = answer.ok_or_else(unknown)?;
        Ok(relocate(sentinel.addr(), host, port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_the_sentinels_and_both_logins() {
        let url = "game:a%2Fb@one:5000, two,[::1]/main/3?sentinel_password=c%26d+";
        let (Sentinels { sentinels, name }, primary) = Sentinels::parse("redis", url).unwrap();

        let addresses = Vec::from_iter(sentinels.iter().map(|it| it.addr().to_string()));
        assert_eq!(addresses, ["one:5000", "two:26379", "::1:26379"]);
        assert_eq!(sentinels[1].redis_settings().password(), Some("c&d+"));
        let login = primary.redis_settings();
        assert_eq!(
            (login.username(), login.password()),
            (Some("game"), Some("a/b"))
        );
        assert_eq!((&*name, login.db()), ("main", 3));
    }

    #[test]
    fn a_url_with_a_part_missing_or_unknown_is_refused() {
        for url in ["one", "one/", "/main", "one/main/x", "one/main?password=x"] {
            assert!(Sentinels::parse("redis", url).is_none(), "{url}");
        }
    }
}
