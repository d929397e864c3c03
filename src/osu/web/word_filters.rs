//! osu-web's word filters, for the names of rooms.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use regex::{NoExpand, Regex, RegexBuilder};
use tokio::time::Instant;

use super::Database;
use super::database::sql;
use crate::osu::BackendError;

/// How long the rows are used before they are read again.
const FRESH: Duration = Duration::from_mins(1);
/// A room refuses any name of more bytes than this, so the filters need not spend time on it.
const LONGEST_NAME: usize = 1024;

/// The word, its replacement, whether it is forbidden, and whether it must be a whole word.
type Row = (String, String, bool, bool);

pub(super) struct WordFilters {
    database: Database,
    cached: Mutex<Option<(Instant, Arc<[Filter]>)>>,
}

pub(super) struct Filter {
    pattern: Regex,
    /// `None` forbids the word.
    replacement: Option<String>,
}

impl WordFilters {
    pub fn new(database: Database) -> Self {
        let cached = Mutex::default();
        Self { database, cached }
    }

    /// The text with its words replaced, or `None` if it has a forbidden one.
    pub async fn apply(&self, text: &str) -> Result<Option<String>, BackendError> {
        if text.len() > LONGEST_NAME {
            return Ok(Some(text.to_owned()));
        }
        let cached = self.cached.lock().clone();
        if let Some((_, filters)) = cached.filter(|(read, _)| read.elapsed() < FRESH) {
            return Ok(apply(&filters, text));
        }
        let sql = sql!(
            "SELECT `match`, replacement, block <> 0, whitespace_delimited <> 0
                   FROM chat_filters WHERE `match` <> '' ORDER BY id"
        );
        let rows = self.database.rows(sql, ()).await?;
        // Thousands of patterns take long enough to stall this thread's connections.
        let filters: Arc<[Filter]> = tokio::task::spawn_blocking(|| compile(rows)).await??.into();
        *self.cached.lock() = Some((Instant::now(), filters.clone()));
        Ok(apply(&filters, text))
    }
}

/// Puts the filters in the order in which they apply: forbidden words, parts of words, whole words.
pub(super) fn compile(mut rows: Vec<Row>) -> Result<Vec<Filter>, regex::Error> {
    rows.sort_by_key(|&(_, _, forbidden, whole)| (!forbidden, whole));
    let filter = |(word, replacement, forbidden, whole): Row| {
        let (word, edge) = (regex::escape(&word), if whole { r"\b" } else { "" });
        let mut pattern = RegexBuilder::new(&format!("{edge}{word}{edge}"));
        Ok(Filter {
            pattern: pattern.case_insensitive(true).build()?,
            replacement: (!forbidden).then_some(replacement),
        })
    };
    rows.into_iter().map(filter).collect()
}

pub(super) fn apply(filters: &[Filter], text: &str) -> Option<String> {
    let mut text = text.to_owned();
    for filter in filters {
        if filter.pattern.is_match(&text) {
            let replacement = NoExpand(filter.replacement.as_ref()?);
            text = filter.pattern.replace_all(&text, replacement).into_owned();
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forbidden_words_come_first_then_parts_then_whole_words() {
        let rows = [
            ("dog", "$0 wolf", false, true),
            ("cat", "dog", false, false),
            ("a.b", "x", false, false),
            ("ÄRGER", "", true, true),
            ("scatter", "", true, false),
            ("wolf", "", true, false),
        ];
        let rows =
            rows.map(|(word, with, forbidden, whole)| (word.into(), with.into(), forbidden, whole));
        let filters = compile(rows.into()).unwrap();
        for (text, filtered) in [
            ("Cat, cats", Some("$0 wolf, dogs")),
            ("a.b a-b", Some("x a-b")),
            ("kein ärger!", None),
            ("verärgert", Some("verärgert")),
            ("Scattered", None),
        ] {
            assert_eq!(apply(&filters, text).as_deref(), filtered, "{text}");
        }
    }
}
