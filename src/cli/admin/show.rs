//! The admin API's answers in words and tables.

use std::fmt::Display;
use std::time::Duration;

use crate::actors::supervisor::DrainStatus;
use crate::actors::user::ConnectionReport;
use crate::admin::Room;
use crate::admin::operator::{Status, UserReport};
use crate::cli::output::{Escaped, is_unprintable, say};
use crate::telemetry::{HistoryReport, ServiceReport};

pub(super) fn status(status: &Status) {
    let hubs = status.connections.iter();
    let hubs: Vec<_> = hubs.map(|(hub, count)| format!("{hub} {count}")).collect();
    let status = &status.report;
    let (node, version) = (&status.node, &status.version);
    let uptime = duration(status.uptime_seconds);
    let mut facts = vec![
        fact("State", status.not_ready.as_deref().unwrap_or("ready")),
        fact("Node", format!("{node}, version {version}, up {uptime}")),
        fact("Users", status.users),
        fact("Connections", hubs.join(", ")),
        fact("Sockets", status.sockets),
        fact("Rooms", status.rooms),
        fact("Work in progress", status.work),
    ];
    facts.extend(status.services.iter().map(service));
    facts.extend(status.drain.iter().map(|it| fact("Drain", drain(it))));
    table(&facts);
}

fn service(service: &ServiceReport) -> [String; 2] {
    let state = service.fault.as_ref();
    let state = state.map_or("working".into(), |fault| format!("failing: {fault}"));
    match service.unstored {
        0 => fact(&service.name, state),
        count => fact(&service.name, format!("{count} unstored; {state}")),
    }
}

pub(super) fn progress(status: &Status) {
    if let Some(progress) = &status.report.drain {
        say(format_args!("Draining: {}", drain(progress)));
    }
}

fn drain(drain: &DrainStatus) -> String {
    let awaited = &drain.waiting_for;
    let users = awaited.working_user_ids.iter().map(ToString::to_string);
    let rooms = awaited.room_ids.iter().map(|room| format!("#{}", room.0));
    let parts = [
        (awaited.idle_users, "idle user", Vec::new()),
        (awaited.working_users, "busy user", users.collect()),
        (awaited.rooms, "room", rooms.collect()),
    ];
    let describe = |(count, noun, named): (usize, &str, Vec<String>)| {
        let more = if count > named.len() { ", ..." } else { "" };
        match named.as_slice() {
            [] => counted(count, noun),
            named => format!("{} ({}{more})", counted(count, noun), named.join(", ")),
        }
    };
    let parts: Vec<_> = parts
        .into_iter()
        .filter(|part| part.0 > 0)
        .map(describe)
        .collect();
    if parts.is_empty() {
        return "no user or room is left".into();
    }
    let left = duration(drain.seconds_left);
    format!("waiting for {}; at most {left} left", parts.join(", "))
}

pub(super) fn user(report: &UserReport) {
    let online = report.connections.iter().any(|it| it.retired.is_none());
    let silent = unanswered(&report.unanswered_nodes);
    let state = match (online, silent.is_none()) {
        (true, _) => "online",
        (false, true) => "offline",
        (false, false) => "unknown",
    };
    let mut facts = vec![fact("User", &report.user), fact("State", state)];
    facts.extend(silent.map(|warning| fact("Warning", warning)));
    facts.extend(report.instance.iter().map(|id| fact("Instance", id)));
    if let Some(ban) = &report.ban {
        facts.push(fact("Banned until", ban.end()));
    }
    if let Some(logout) = &report.last_logout {
        facts.push(fact(
            "Last logout",
            format!("{}: {}", logout.at, logout.explanation),
        ));
    }
    facts.extend(report.history_incomplete_before.iter().map(|left| {
        let gap = format!("may be incomplete before {left}, when a node left the cluster");
        fact("History", gap)
    }));
    table(&facts);

    let headings = [
        "OPEN SINCE",
        "STATE",
        "HUB",
        "INSTANCE",
        "ADDRESS",
        "TOKEN ID",
    ];
    section(headings, report.connections.iter().map(connection));
    let headings = ["TIME", "EVENT", "HUB", "INSTANCE", "ADDRESS"];
    section(headings, report.history.iter().map(history_row));
}

pub(super) fn room(room: &Room) {
    let report = &room.report;
    let mut facts = vec![fact("Room", report.id.0)];
    facts.extend(room.name.iter().map(|name| fact("Name", name)));
    facts.extend(room.state.iter().map(|state| fact("State", state)));
    match &report.unreadable {
        Some(cause) => facts.push(fact("Cannot be read", cause)),
        None => facts.extend([fact("Hub", &report.hub), fact("Node", &report.node)]),
    }
    facts.extend(report.saved_at.iter().map(|at| fact("Saved", at)));
    facts.extend(report.moved_at.iter().map(|at| fact("Moved", at)));
    table(&facts);

    let members = report.members.iter().map(|member| {
        let state = if member.away { "away" } else { "connected" };
        [member.user.as_str(), state, &member.hub].map(str::to_owned)
    });
    section(["MEMBER", "STATE", "HUB"], members);
}

fn connection(connection: &ConnectionReport) -> [String; 6] {
    let state = match (connection.retired, connection.rooms.first()) {
        (Some(reason), _) => format!("retired: {}", reason.label()),
        (None, Some(room)) => format!("in room {}", room.0),
        (None, None) if connection.working => "busy".into(),
        (None, None) => "open".into(),
    };
    [
        connection.since.clone(),
        state,
        connection.hub.to_string(),
        connection.instance.to_string(),
        connection.address.to_string(),
        connection.token_id.as_deref().unwrap_or("-").into(),
    ]
}

fn history_row(entry: &HistoryReport) -> [String; 5] {
    let event = match entry.reason {
        Some(reason) => format!("{}: {}", entry.event, reason.label()),
        None => entry.event.clone(),
    };
    [
        entry.at.clone(),
        event,
        entry.hub.to_string(),
        entry.instance.to_string(),
        entry.address.to_string(),
    ]
}

pub(super) fn told_to_log_out(connections: usize) -> String {
    format!("Told {} to log out.", counted(connections, "connection"))
}

pub(super) fn unanswered(nodes: &[String]) -> Option<String> {
    let warning = "this may be incomplete; nodes that did not answer";
    (!nodes.is_empty()).then(|| format!("{warning}: {}", nodes.join(", ")))
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn duration(seconds: u64) -> impl Display {
    humantime::format_duration(Duration::from_secs(seconds))
}

fn fact(name: &str, value: impl Display) -> [String; 2] {
    [name.to_owned(), value.to_string()]
}

fn section<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let rows: Vec<_> = [headings.map(String::from)]
        .into_iter()
        .chain(rows)
        .collect();
    if rows.len() > 1 {
        say("");
        table(&rows);
    }
}

pub(super) fn table<const N: usize>(rows: &[[String; N]]) {
    // Escaped here, since an escape is wider than its character.
    let escape = |cell: &String| Escaped(cell, is_unprintable).to_string();
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(escape)).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0)
    });
    for row in rows {
        let cells = row.iter().zip(widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        say(line.trim_end());
    }
}
