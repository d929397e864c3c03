//! The log: one line per record on standard error, as text or JSON, whatever the record holds.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use clap::builder::EnumValueParser;
use log::kv::{self, VisitSource};
use log::{Level, LevelFilter, Record};

use super::Failure;
use super::log_queue::LogQueue;
use super::output::{Escaped, is_unprintable};
use crate::config::value::{Plain, Redacted, plain, text};
use crate::telemetry::STRAY_ERRORS;

/// The target of the record that reports a panic.
pub(super) const PANIC: &str = "panic";

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub(super) struct Logging {
    /// How log lines are written to standard error. RUST_LOG sets the level
    #[arg(
        long,
        env = "ONESEAT_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        value_parser = Plain(EnumValueParser::<Format>::new())
    )]
    log_format: Format,

    /// Report panics and errors to Sentry. Needs a build with the `sentry` feature
    #[arg(long, env = "ONESEAT_SENTRY_DSN", value_name = "DSN", hide_env_values = true, value_parser = Redacted(text))]
    sentry_dsn: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    /// Reads the flags. With `--osu-web`, the DSN may also come from the variable of osu!'s server.
    pub fn read(matches: &clap::ArgMatches) -> Result<Self, Failure> {
        let mut logging: Self = clap::FromArgMatches::from_arg_matches(matches)?;
        if cfg!(feature = "sentry") && matches!(matches.try_get_one("osu_web"), Ok(Some(&true))) {
            let dsn = variable("SENTRY_DSN")?;
            logging.sentry_dsn = logging.sentry_dsn.or(dsn);
        }
        Ok(logging)
    }

    /// Installs the process's logger, and sends panics through it.
    pub fn start(&self) -> Result<(), Failure> {
        self.check()?;
        let mut builder = env_logger::Builder::new();
        builder.filter_level(LevelFilter::Info);
        // Any client can make actix_http log an error, so it is off unless `RUST_LOG` names it.
        builder.filter_module("actix_http", LevelFilter::Off);
        builder.target(env_logger::Target::Pipe(Box::new(LogQueue::start()?)));
        let format = self.log_format;
        if let Some(filters) = variable("RUST_LOG")? {
            builder.parse_filters(&filters);
        }
        builder.format(move |out, record| {
            format.write(out, format_args!("{:.3}", jiff::Timestamp::now()), record)
        });
        let logger = builder.build();
        log::set_max_level(logger.filter());
        log_panics();

        #[cfg(feature = "sentry")]
        if let Some(dsn) = &self.sentry_dsn {
            let reporter = super::sentry::Reporter::start(dsn, logger)?;
            return Ok(log::set_boxed_logger(Box::new(reporter))?);
        }
        Ok(log::set_boxed_logger(Box::new(logger))?)
    }

    pub fn check(&self) -> Result<(), Failure> {
        #[cfg(feature = "sentry")]
        if let Some(dsn) = &self.sentry_dsn {
            super::sentry::parse_dsn(dsn)?;
        }
        self.check_build(cfg!(feature = "sentry"))
    }

    fn check_build(&self, has_sentry: bool) -> Result<(), Failure> {
        if self.sentry_dsn.is_some() && !has_sentry {
            return Err("--sentry-dsn needs a build with `--features sentry`".into());
        }
        Ok(())
    }
}

fn variable(name: &str) -> Result<Option<String>, String> {
    let typed = std::env::var(name).unwrap_or_default();
    let value = plain(&typed).map_err(|cause| format!("{name}: {cause}"))?;
    Ok((!value.is_empty()).then(|| value.into()))
}

/// Sends panics to the log. A panic's message may quote a user, so it is escaped and rate limited.
fn log_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let Some(text) = STRAY_ERRORS.spend(format_args!("{panic}")) else {
            return;
        };
        let trace = Backtrace::capture();
        if !log::log_enabled!(target: PANIC, Level::Error) {
            print(panic);
        } else if trace.status() == BacktraceStatus::Captured {
            log::error!(target: PANIC, "{text}\n{trace}");
        } else {
            log::error!(target: PANIC, "{text}");
        }
    }));
}

impl Format {
    fn write(self, out: &mut impl Write, time: impl Display, record: &Record) -> io::Result<()> {
        let (level, message) = (record.level(), message(record));
        match self {
            Self::Text => {
                write!(out, "{time} {level} ")?;
                for (key, value) in fields(record) {
                    // A bracket in a value could pass for the start of another field.
                    let escape = |c| is_unprintable(c) || c == '[' || c == ']';
                    write!(out, "[{key}:{}] ", Escaped(&value, escape))?;
                }
                writeln!(out, "{}", Escaped(&message, is_unprintable))
            }
            Self::Json => {
                let json = serde_json::to_string::<str>;
                write!(out, r#"{{"time":"{time}","level":"{level}""#)?;
                for (key, value) in fields(record) {
                    write!(out, ",{}:{}", json(key.as_str())?, json(&value)?)?;
                }
                writeln!(out, r#","message":{}}}"#, json(&message)?)
            }
        }
    }
}

/// The record's text, less any token in a URL that it quotes.
pub(super) fn message(record: &Record) -> Cow<'static, str> {
    const PARAMETER: &str = "access_token=";

    let text = record
        .args()
        .as_str()
        .map_or_else(|| record.args().to_string().into(), Cow::from);
    let Some((before, after)) = text.split_once(PARAMETER) else {
        return text;
    };
    let in_token = |c: char| c.is_ascii_alphanumeric() || "-_.%~+/=".contains(c);
    let redact = |rest: &str| format!("{PARAMETER}[redacted]{}", rest.trim_start_matches(in_token));
    (before.to_owned() + &after.split(PARAMETER).map(redact).collect::<String>()).into()
}

/// The record's key-values: the user, the connection and the hub, then any others.
pub(super) fn fields<'a>(record: &'a Record) -> Vec<(kv::Key<'a>, String)> {
    struct Collect<'a>(Vec<(kv::Key<'a>, String)>);

    impl<'a> VisitSource<'a> for Collect<'a> {
        fn visit_pair(&mut self, key: kv::Key<'a>, value: kv::Value<'a>) -> Result<(), kv::Error> {
            self.0.push((key, value.to_string()));
            Ok(())
        }
    }

    let mut fields = Collect(Vec::new());
    let _ = record.key_values().visit(&mut fields);
    let rank = |key: &str| {
        ["user", "connection", "hub"]
            .iter()
            .position(|it| *it == key)
    };
    fields
        .0
        .sort_by_key(|(key, _)| rank(key.as_str()).unwrap_or(usize::MAX));
    fields.0
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn line(format: Format, fields: &[(&str, &str)], text: &str) -> String {
        let mut out = Vec::new();
        let args = format_args!("{text}");
        let record = Record::builder()
            .level(Level::Info)
            .key_values(&fields)
            .args(args)
            .build();
        format.write(&mut out, "noon", &record).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_text_line_names_user_connection_and_hub_in_that_order() {
        let fields = [
            ("room", "7"),
            ("hub", "MetadataHub"),
            ("user", "13"),
            ("connection", "c"),
        ];
        assert_eq!(
            line(Format::Text, &fields, "left"),
            "noon INFO [user:13] [connection:c] [hub:MetadataHub] [room:7] left\n"
        );
    }

    #[test]
    fn user_text_cannot_forge_a_line_or_a_field() {
        assert_eq!(
            line(
                Format::Text,
                &[("user", "é] [hub:x\r")],
                "a\nb\x1b\u{2028}\u{202e}"
            ),
            "noon INFO [user:é\\u{5d} \\u{5b}hub:x\\r] a\\nb\\u{1b}\\u{2028}\\u{202e}\n"
        );
    }

    #[test]
    fn a_json_line_keeps_the_text_as_it_was() {
        let line = line(Format::Json, &[("user", "\"13\"")], "a\nb");
        assert_eq!(line.lines().count(), 1);
        assert_eq!(
            serde_json::from_str::<Value>(&line).unwrap(),
            json!({ "time": "noon", "level": "INFO", "user": "\"13\"", "message": "a\nb" })
        );
    }

    #[test]
    fn a_dsn_is_refused_by_a_build_without_sentry() {
        let logging = |dsn: Option<&str>| Logging {
            log_format: Format::Text,
            sentry_dsn: dsn.map(Into::into),
        };
        let reporting = logging(Some("http://key@localhost/1"));
        let refusal = reporting.check_build(false).unwrap_err().to_string();
        assert!(refusal.contains("--features sentry"), "{refusal}");
        assert!(reporting.check_build(true).is_ok());
        assert!(logging(None).check_build(false).is_ok());
        assert_eq!(reporting.check().is_ok(), cfg!(feature = "sentry"));
    }

    #[test]
    fn tokens_in_quoted_urls_are_removed() {
        assert_eq!(
            line(
                Format::Text,
                &[],
                "/a?access_token=ey.J-9_x&id=1 /b?access_token=ey"
            ),
            "noon INFO /a?access_token=[redacted]&id=1 /b?access_token=[redacted]\n"
        );
    }
}
