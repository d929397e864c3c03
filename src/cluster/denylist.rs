//! Bans and revocations in Redis: a sorted set of `user:<id>` and `token:<jti>`, scored by the
//! microsecond at which each ends, or infinity. Every node also keeps a copy, which logins read.

use std::collections::HashMap;

use futures_util::FutureExt;
use smol_str::SmolStr;

use super::scripts::Lua;
use super::{Cluster, SLICE, Unavailable, command};
use crate::auth::denylist::{Subject, Until};
use crate::rules::ids::Stamp;

impl Cluster {
    pub async fn write_denial(&self, subject: &Subject, until: Until) -> Result<(), Unavailable> {
        let (key, now) = (self.names.key("denied"), self.env.clock.now());
        self.link
            .write(command("ZREMRANGEBYSCORE", (&key, "-inf", now.0)));
        self.link
            .query(command("ZADD", (&key, score(until), &*subject.name())))
            .await
    }

    pub async fn delete_denial(&self, subject: &Subject) -> Result<(), Unavailable> {
        self.link
            .query(command(
                "ZREM",
                (self.names.key("denied"), &*subject.name()),
            ))
            .await
    }

    /// This node's copy, in Redis's order, in which Redis inserts it fastest.
    pub(super) fn denials(&self) -> Vec<(Until, SmolStr)> {
        let now = self.env.clock.now();
        let mut denials = Vec::new();
        self.denylist
            .for_each(now, |subject, until| denials.push((until, subject.name())));
        denials.sort_unstable();
        denials
    }

    /// Writes entries back after Redis may have lost them.
    pub(super) fn restore_denials(&self, denials: &[(Until, SmolStr)]) {
        let mut restore = Lua::RestoreDenials.with_keys(&[self.names.key("denied")]);
        for (until, name) in denials {
            restore.arg((score(*until), name.as_str()));
        }
        self.link.write(restore);
    }

    /// Makes this node's copy the same as Redis's.
    pub(super) async fn load_denials(&self) -> Result<(), Unavailable> {
        // This may run beside calls, which growing or freeing a long list here would hold up.
        let mut stored = HashMap::with_capacity(self.denylist.len());
        let replacement = self.denylist.begin_replacing();
        let add = async |page: Vec<(String, f64)>| {
            let until = |score: f64| (score < f64::INFINITY).then_some(Stamp(score as u64));
            stored.extend(
                page.iter()
                    .filter_map(|(name, score)| Some((Subject::from_name(name)?, until(*score)))),
            );
            Ok(())
        };
        self.scan("ZSCAN", &self.names.key("denied"), add).await?;
        // A renewal beside the last page may have found that Redis lost data, and that ends this
        // task.
        self.link.flush().await?;
        let old = replacement.finish(stored);
        if old.len() > SLICE {
            self.connector
                .run_apart("bans", async { drop(old) }.boxed());
        }
        Ok(())
    }
}

fn score(until: Until) -> String {
    until.map_or("+inf".to_owned(), |until| until.0.to_string())
}
