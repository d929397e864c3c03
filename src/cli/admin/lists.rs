//! The commands that list users, rooms, bans and nodes.

use reqwest::Method;
use serde::de::DeserializeOwned;

use super::client::AdminOptions;
use super::show::{duration, table, unanswered};
use crate::actors::supervisor::{NodeReport, UserSummary};
use crate::admin::{Ban, Listing, Room};
use crate::cli::Failure;
use crate::cli::output::say;

#[derive(clap::Args)]
pub(in crate::cli) struct ListOptions {
    /// List only those that hold this text, in any case
    search: Option<String>,

    /// Begin after this key, which the page before ends with
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    after: Option<String>,

    /// How many to list, up to 1000 [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<String>,

    #[command(flatten)]
    options: AdminOptions,
}

impl ListOptions {
    pub(super) async fn show<T: DeserializeOwned>(
        self,
        path: &str,
        in_words: fn(&Listing<T>),
    ) -> Result<(), Failure> {
        let given = [
            ("search", self.search),
            ("after", self.after),
            ("limit", self.limit),
        ];
        let given = given.into_iter().filter_map(|(name, it)| Some((name, it?)));
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        let path = format!("{path}?{query}");
        self.options.show(Method::GET, &path, in_words).await
    }
}

pub(super) fn users(listing: &Listing<UserSummary>) {
    let headings = ["USER", "STATE", "SINCE", "ADDRESS", "INSTANCE", "HUBS"];
    list(listing, headings, |user| {
        let state = match user.rooms.first() {
            Some(room) => format!("in room {}", room.0),
            None if user.hubs.is_empty() => "not connected".into(),
            None if user.working => "busy".into(),
            None => "online".into(),
        };
        [
            user.user.to_string(),
            state,
            or_dash(&user.since),
            or_dash(&user.address),
            or_dash(&user.instance),
            Vec::from_iter(user.hubs.iter().cloned()).join(", "),
        ]
    });
}

pub(super) fn rooms(listing: &Listing<Room>) {
    let headings = ["ROOM", "KIND", "STATE", "MEMBERS", "NODE", "SAVED", "NAME"];
    list(listing, headings, |room| {
        [
            room.report.id.0.to_string(),
            room.report.kind.clone(),
            or_dash(&room.state),
            room.report.member_count.to_string(),
            room.report.node.clone(),
            or_dash(&room.report.saved_at),
            or_dash(&room.name),
        ]
    });
}

pub(super) fn bans(listing: &Listing<Ban>) {
    list(listing, ["KIND", "ID", "UNTIL"], |ban| {
        [&ban.kind, &ban.id, ban.restriction.end()].map(str::to_owned)
    });
}

pub(super) fn nodes(listing: &Listing<NodeReport>) {
    let headings = [
        "NODE", "STATE", "HOST", "LISTEN", "USERS", "ROOMS", "VERSION", "UP",
    ];
    list(listing, headings, |node| {
        [
            node.node.clone(),
            node.not_ready.as_deref().unwrap_or("ready").into(),
            or_dash(&node.host),
            node.listen.to_string(),
            node.users.to_string(),
            node.rooms.to_string(),
            node.version.clone(),
            duration(node.uptime_seconds).to_string(),
        ]
    });
}

fn list<T, const N: usize>(
    listing: &Listing<T>,
    headings: [&str; N],
    row: impl Fn(&T) -> [String; N],
) {
    if listing.items.is_empty() {
        say("None found.");
    } else {
        let rows = [headings.map(String::from)].into_iter();
        table(&Vec::from_iter(rows.chain(listing.items.iter().map(row))));
    }
    if let Some(next) = &listing.next {
        let shown = listing.items.len();
        let share = listing.total.map(|total| format!("{shown} of {total}. "));
        say(format_args!(
            "{}For the next page, add --after {next}",
            share.unwrap_or_default()
        ));
    }
    if let Some(warning) = unanswered(&listing.unanswered_nodes) {
        say(format_args!("Warning: {warning}"));
    }
}

fn or_dash(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".into(), ToString::to_string)
}
