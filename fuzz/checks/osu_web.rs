//! The variables of osu!'s own server, and what osu-web sends or stores.

use mysql_async::Opts;
use reqwest::StatusCode;

use super::processed::Announcement;
use super::ranked::ratings::EloData;
use super::rooms::leases;
use super::rooms::tables::{mods_from_json, mods_to_json};
use super::{Interop, Variables, interop, settings, word_filters};

pub fn osu_web(text: &str) {
    variables(text);
    filters(text);
    _ = interop::read_answer(StatusCode::FORBIDDEN, text);
    _ = serde_json::from_str::<Announcement>(text);
    leases::parse(text);
    _ = serde_json::from_str::<EloData>(text);
    if let Ok(mods) = mods_from_json(Some(text.into())) {
        let column = mods_to_json(&mods);
        let read_back = mods_from_json(Some(column.clone())).unwrap();
        assert_eq!(mods_to_json(&read_back), column);
    }
}

/// Each line is `NAME=VALUE`.
fn variables(text: &str) {
    let variables = Variables::from_iter(text.lines().filter_map(|line| line.split_once('=')));
    _ = settings::mysql(&variables).map(|it| Opts::from(it.options));
    _ = settings::redis(&variables);
    _ = Interop::new(&variables, None);

    let quoted = format!("Pwd='{}';Server=db", text.replace('\'', "''"));
    let variables = Variables::from_iter([("DB_CONNECTION_STRING", &*quoted)]);
    let options = Opts::from(settings::mysql(&variables).unwrap().options);
    assert!(options.pass() == Some(text) || variables.check().is_err());
}

/// Each line is a word, a tab and a replacement. `!` forbids the word, and `=` makes it whole.
fn filters(text: &str) {
    let row = |line: &str| {
        let (word, to) = line.split_once('\t').filter(|it| !it.0.is_empty())?;
        Some((word.into(), to.into(), to.contains('!'), to.contains('=')))
    };
    // Each replacement can multiply the text's length.
    let rows = Vec::from_iter(text.lines().filter_map(row).take(2));
    let forbids_a_part = rows.iter().any(|row| row.2 && !row.3);
    let filtered = word_filters::apply(&word_filters::compile(rows).unwrap(), text);
    assert!(filtered.is_none() || !forbids_a_part);
}
