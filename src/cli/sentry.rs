//! Sends panics and error records to Sentry.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use log::{Level, Log, Metadata, Record};
use sentry::protocol::Event;
use sentry::transports::ReqwestHttpTransportOptions;
use sentry::types::Dsn;
use sentry::{ClientInitGuard, ClientOptions, Transport, TransportFactory, TransportOptions};

use super::{Failure, logging};
use crate::outbound::http_client;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

thread_local! {
    /// Whether this thread has had a panic that whoever caught it has not logged yet.
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// Sentry's usual transport, with the proxies and authorities of our other requests.
struct Through(reqwest::Client);

impl TransportFactory for Through {
    fn create_transport_with_options(&self, options: TransportOptions) -> Arc<dyn Transport> {
        let options = ReqwestHttpTransportOptions::from(options);
        Arc::new(options.with_client(self.0.clone()).build())
    }
}

/// Sentry's panic hook reports a panic with its stack. The log then tells of it twice: from its own
/// hook, and from the code that caught the panic.
fn repeats_a_panic(record: &Record) -> bool {
    if record.target() == logging::PANIC {
        HAS_PANICKED.set(true);
        return true;
    }
    HAS_PANICKED.take() && logging::message(record).contains("panicked")
}

/// A logger that also reports errors. Sentry's own thread sends them, from a bounded queue.
pub(super) struct Reporter {
    logger: env_logger::Logger,
    client: ClientInitGuard,
}

impl Reporter {
    pub fn start(dsn: &str, logger: env_logger::Logger) -> Result<Self, Failure> {
        let mut options = ClientOptions::new()
            .transport(Through(http_client::new()?))
            .maybe_release(sentry::release_name!());
        options.dsn = Some(parse_dsn(dsn)?);
        Ok(Self {
            logger,
            client: sentry::init(options),
        })
    }
}

pub(super) fn parse_dsn(dsn: &str) -> Result<Dsn, Failure> {
    Ok(dsn
        .parse()
        .map_err(|error| format!("--sentry-dsn: {error}"))?)
}

impl Log for Reporter {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.logger.enabled(metadata)
    }

    fn log(&self, record: &Record) {
        self.logger.log(record);
        let is_error = record.level() == Level::Error && !repeats_a_panic(record);
        if is_error && self.logger.matches(record) {
            let tags = logging::fields(record).into_iter();
            sentry::capture_event(Event {
                level: sentry::Level::Error,
                logger: Some(record.target().into()),
                message: Some(logging::message(record).into()),
                tags: tags.map(|(key, value)| (key.to_string(), value)).collect(),
                ..Event::default()
            });
        }
    }

    fn flush(&self) {
        self.client.flush(Some(FLUSH_TIMEOUT));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;

    use serde_json::{Value, json};

    use super::*;

    /// Takes one request as Sentry would, and returns the event in its envelope.
    fn receive(listener: &TcpListener) -> Value {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head = stream
            .by_ref()
            .lines()
            .map(|line| line.unwrap().to_lowercase());
        let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: "));
        let body = stream.by_ref().take(length.unwrap().parse().unwrap());
        let event = body.lines().last().unwrap().unwrap();
        let answer = b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
        stream.get_mut().write_all(answer).unwrap();
        serde_json::from_str(&event).unwrap()
    }

    #[test]
    fn errors_and_panics_are_each_reported_once() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let dsn = format!("http://key@{}/1", listener.local_addr().unwrap());
        let events = std::thread::spawn(move || [(); 2].map(|()| receive(&listener)));
        let logger = env_logger::Builder::new()
            .filter_level(log::LevelFilter::Info)
            .is_test(true)
            .build();
        let reporter = Reporter::start(&dsn, logger).unwrap();

        for (level, target, text) in [
            (Level::Warn, "hub", "slow"),
            (Level::Error, logging::PANIC, "panicked at hub.rs"),
            (Level::Error, "hub", "the hub panicked"),
            (Level::Error, "hub", "at /hub?access_token=ey.J"),
        ] {
            let mut record = Record::builder();
            record
                .level(level)
                .target(target)
                .key_values(&[("user", "13")]);
            reporter.log(&record.args(format_args!("{text}")).build());
        }
        std::panic::catch_unwind(|| panic!("on purpose")).unwrap_err();

        let [error, panic] = events.join().unwrap();
        assert_eq!(error["message"], "at /hub?access_token=[redacted]");
        assert_eq!(error["tags"], json!({ "user": "13" }));
        assert_eq!(panic["exception"]["values"][0]["value"], "on purpose");
    }
}
