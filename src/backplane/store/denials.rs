//! Bans and revocations in the store: each subject's latest change, numbered in order.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::{Store, StoreError};
use crate::auth::denylist::{Subject, Until};
use crate::clock::{micros, time_of_day};
use crate::rules::ids::Stamp;

/// How long an entry stays after its end, so that another process learns that it was lifted.
const KEPT_AFTER_END: Duration = Duration::from_secs(24 * 60 * 60);
const PAGE: i64 = 4096;

pub(crate) struct DenialChange {
    pub number: i64,
    pub subject: Subject,
    /// `None` if it was lifted.
    pub denied: Option<Until>,
}

impl Store {
    /// Stores a ban or a revocation, or with `None`, that it was lifted.
    pub fn change_denial(
        &self,
        subject: &Subject,
        denied: Option<Until>,
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let (name, now) = (subject.name(), time_of_day());
        let until = denied.unwrap_or(Some(now)).map(|end| end.0.cast_signed());
        let long_ago = now.0.saturating_sub(micros(KEPT_AFTER_END)).cast_signed();
        self.write(move |connection| {
            connection.execute("DELETE FROM denials WHERE until < ?", [long_ago])?;
            let replace = "REPLACE INTO denials (subject, until, lifted) VALUES (?, ?, ?)";
            connection.execute(replace, params![&*name, until, denied.is_none()])?;
            Ok(())
        })
    }

    /// The next page of the changes that follow the one with this number.
    pub async fn denial_changes(&self, after: i64) -> Result<Vec<DenialChange>, StoreError> {
        let page = self.read(move |connection| changes(connection, after));
        Ok(page.await?.unwrap_or_default())
    }
}

fn changes(connection: &Connection, after: i64) -> rusqlite::Result<Vec<DenialChange>> {
    let mut select = connection.prepare(
        "SELECT change, subject, until, lifted FROM denials
         WHERE change > ? ORDER BY change LIMIT ?",
    )?;
    let rows = select.query_map([after, PAGE], |row| {
        let (number, name, until, lifted): (_, String, Option<i64>, bool) = row.try_into()?;
        let until = until.map(|end| Stamp(end.cast_unsigned()));
        Ok(Subject::from_name(&name).map(|subject| DenialChange {
            number,
            subject,
            denied: (!lifted).then_some(until),
        }))
    })?;
    rows.filter_map(Result::transpose).collect()
}
