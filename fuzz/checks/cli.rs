//! The config file, and what is typed or shown in a terminal.

use std::any::TypeId;
use std::net::SocketAddr;
use std::sync::LazyLock;

use clap::{Args, Command, FromArgMatches, value_parser};

use super::connect::call::Call;
use super::connect::parse_url;
use super::serve::Serve;
use super::{config_file, logging, settings};
use crate::Config;
use crate::fuzz::{SECRET, file};

pub fn config(data: &[u8]) {
    static SERVE: LazyLock<Command> = LazyLock::new(|| {
        let command = settings::with_server_flags(Serve::augment_args(Command::new("serve")));
        command.mut_args(|flag| {
            // The real parser of addresses looks up host names.
            match flag.get_value_parser().type_id() == TypeId::of::<SocketAddr>() {
                true => flag.env(None).value_parser(value_parser!(SocketAddr)),
                false => flag.env(None),
            }
        })
    });

    match config_file::apply(SERVE.clone(), &file(data)) {
        Ok((command, _)) => {
            // A mistake must be found while its line is still known.
            let matches = command.try_get_matches_from(["serve"]).unwrap();
            _ = Config::from_arg_matches(&matches).unwrap().normalize();
        }
        Err(error) => assert!(error.contains(", line "), "{error}"),
    }
}

pub fn terminal(text: &str) {
    if let Ok(Some(call)) = Call::parse(text) {
        let arguments = Vec::from_iter(call.arguments.iter().map(ToString::to_string));
        let typed = format!(" {} {} {}", call.hub, call.method, arguments.join(" "));
        assert_eq!(Call::parse(&typed), Ok(Some(call)));
    }
    if let Ok(url) = parse_url(text) {
        assert_eq!(parse_url(&url), Ok(url));
    }
    let mut record = log::Record::builder();
    let line = format_args!("{text}access_token={SECRET}{text}");
    let shown = logging::message(&record.args(line).build());
    assert!(text.contains(SECRET) || !shown.contains(SECRET));
}
