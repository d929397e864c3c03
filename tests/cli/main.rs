//! The real binary, used as a person would: `serve`, `check` and `connect`.

mod admin;
mod settings;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

const SECRET: &str = "a test secret of thirty-two bytes";
const HUBS: [&str; 3] = ["multiplayer", "metadata", "spectator"];
/// Turns a hang into a failure. No test waits for it.
const PATIENCE: Duration = Duration::from_secs(60);

/// A running `oneseat`, with its standard output and error as one stream of lines.
struct Oneseat {
    child: Child,
    lines: Receiver<String>,
    seen: String,
    _data: tempfile::TempDir,
}

impl Oneseat {
    fn start(arguments: &str, variables: &[(&str, &str)]) -> Self {
        let (output, input) = std::io::pipe().unwrap();
        let data = tempfile::tempdir().unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_oneseat"))
            .args(arguments.split_whitespace())
            .env_clear()
            .env("ONESEAT_DATA_DIR", data.path())
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(input.try_clone().unwrap())
            .stderr(input)
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|it| sender.send(it))
        });
        Self {
            child,
            lines,
            seen: String::new(),
            _data: data,
        }
    }

    /// A server on free ports, and its URL.
    fn serve(flags: &str, variables: &[(&str, &str)]) -> (Self, String) {
        let arguments = format!("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 {flags}");
        let mut server = Self::start(&arguments, variables);
        let url = server.expect("listening on ").replace("listening on ", "");
        (server, url)
    }

    fn log_in(url: &str) -> Self {
        let mut client = Self::start(&format!("connect --user 13 --url {url}"), &[]);
        client.expect("Logged in");
        client
    }

    fn next_line(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_ne!(
            line,
            Err(RecvTimeoutError::Timeout),
            "stuck after:\n{}",
            self.seen
        );
        line.ok().inspect(|line| self.seen += &format!("{line}\n"))
    }

    /// The next line that holds `text`.
    fn expect(&mut self, text: &str) -> String {
        let found = std::iter::from_fn(|| self.next_line()).find(|line| line.contains(text));
        found.unwrap_or_else(|| panic!("no {text:?} in:\n{}", self.seen))
    }

    /// Waits for the exit, and returns all that was printed.
    fn exits_with(mut self, code: i32) -> String {
        while self.next_line().is_some() {}
        assert_eq!(
            self.child.wait().unwrap().code(),
            Some(code),
            "{}",
            self.seen
        );
        std::mem::take(&mut self.seen)
    }
}

impl Drop for Oneseat {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The whole answer to a GET request.
fn get(url: &str, path: &str, host: &str) -> String {
    let mut socket = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let head = format!("host: {host}\r\nconnection: close\r\n\r\n");
    write!(socket, "GET {path} HTTP/1.1\r\n{head}").unwrap();
    std::io::read_to_string(socket).unwrap()
}

#[track_caller]
fn assert_holds(output: &str, text: &str) {
    assert!(output.contains(text), "no {text:?} in:\n{output}");
}

#[test]
fn without_a_key_the_server_says_what_to_pass() {
    for command in [
        "serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0",
        "check",
    ] {
        let output = Oneseat::start(command, &[("RUST_LOG", "off")]).exits_with(1);
        assert_holds(&output, "--jwt-public-key FILE");
        assert_holds(&output, "--dev");
    }
}

#[test]
fn a_second_login_displaces_the_first_on_every_hub() {
    let (mut server, url) = Oneseat::serve("--dev", &[]);
    server.expect(&format!("connect --user 13 --url {url}"));
    let mut first = Oneseat::log_in(&url);
    // The end of its input does not end a client.
    drop(first.child.stdin.take());
    let _second = Oneseat::log_in(&url);

    let output = first.exits_with(0);
    for hub in HUBS {
        assert_holds(&output, &format!("[{hub}] DisconnectRequested()"));
    }
    assert_holds(&output, "logged in on another device");
    let line = server.expect("connection from new client instance, dropping existing state");
    assert_holds(&line, "Z INFO [user:13] [connection:");
    assert_holds(&line, "] [hub:MultiplayerHub] connection from");
}

#[test]
fn typed_calls_are_answered_and_mistakes_explained() {
    let (_server, url) = Oneseat::serve("--dev", &[]);
    let mut client = Oneseat::log_in(&url);
    let mut input = client.child.stdin.take().unwrap();
    for (typed, answer) in [
        (
            "chat Say 1",
            "a call starts with its hub: multiplayer, metadata, spectator",
        ),
        ("metadata UpdateStatus online", "arguments are JSON values"),
        ("metadata Dance", "Method does not exist."),
        (
            "metadata UpdateStatus 2",
            "[metadata] UserPresenceUpdated(13, {",
        ),
        ("", "[metadata] UpdateStatus succeeded"),
    ] {
        writeln!(input, "{typed}").unwrap();
        client.expect(answer);
    }
}

#[test]
fn the_sample_call_is_shown_only_with_its_hub() {
    let (_server, url) = Oneseat::serve("--dev", &[]);
    for (hub, has_sample) in [("metadata", true), ("spectator", false)] {
        let arguments = format!("connect --user 13 --url {url} --hub {hub}");
        let greeting = Oneseat::start(&arguments, &[]).expect("Logged in");
        assert_eq!(greeting.contains("UpdateStatus"), has_sample, "{greeting}");
    }
}

#[test]
fn a_client_says_why_it_was_refused_or_cut_off() {
    let (server, url) = Oneseat::serve("--jwt-audience game", &[("ONESEAT_JWT_SECRET", SECRET)]);
    let connect = |flags| Oneseat::start(&format!("connect --url {url} {flags}"), &[]);
    assert_holds(
        &connect("--user 13").exits_with(1),
        "start it with --dev, or pass --token",
    );
    assert_holds(
        &connect("--token x").exits_with(1),
        "did not accept the token (401",
    );
    assert_holds(
        &connect("--token x --hub chat").exits_with(1),
        "has no hub at /chat",
    );
    drop(server);

    let (server, url) = Oneseat::serve("--dev", &[]);
    let client = Oneseat::log_in(&url);
    drop(server);
    assert_holds(
        &client.exits_with(1),
        "[metadata] disconnected: the connection",
    );
}

#[test]
fn development_tokens_pass_the_configured_checks() {
    let (mut server, url) = Oneseat::serve(
        "--dev --jwt-audience 5 --jwt-issuer web --jwt-scope play",
        &[],
    );
    let _client = Oneseat::log_in(&url);
    server.expect("connection from first client instance");
}

#[test]
fn development_tokens_are_not_handed_out_under_another_name() {
    let (_server, url) = Oneseat::serve("--dev", &[]);
    for (host, status) in [("localhost:8080", "200"), ("game.example", "403")] {
        let answer = get(&url, "/dev/token?user=13", host);
        assert_holds(&answer, &format!("HTTP/1.1 {status}"));
    }
}

#[test]
fn bad_requests_and_tokens_stay_out_of_the_log() {
    for (level, format) in [("info", "text"), ("trace", "json")] {
        let variables = [("RUST_LOG", level), ("ONESEAT_LOG_FORMAT", format)];
        let (mut server, url) = Oneseat::serve("--dev", &variables);
        for request in [
            "nonsense\r\n\r\n",
            "GET /metadata?access_token=hush HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n",
        ] {
            let mut socket = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
            socket.write_all(request.as_bytes()).unwrap();
            socket.read_to_end(&mut Vec::new()).unwrap();
        }
        let line = server.expect("the token is not a signed JWT");
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&line).is_ok(),
            format == "json"
        );
        assert!(
            !server.seen.contains("hush") && !server.seen.contains("ERROR"),
            "{}",
            server.seen
        );
    }
}

#[test]
fn flags_win_over_variables_and_variables_over_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("oneseat.toml");
    // `check` binds nothing, so it works beside a running server.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = taken.local_addr().unwrap();
    let settings = format!(
        "listen = '{listen}'\njwt-secret-file = 'secret'\njwt-audience = 5\n\
         workers = 1\nmax-rooms = 1\ndrain-notice = '1s'\nstateful-reconnect = false"
    );
    fs::write(&config, settings).unwrap();
    fs::write(folder.path().join("secret"), SECRET).unwrap();
    let variables = [
        ("ONESEAT_CONFIG", config.to_str().unwrap()),
        ("ONESEAT_WORKERS", "2"),
        ("ONESEAT_MAX_ROOMS", "2"),
        ("ONESEAT_DRAIN_NOTICE", ""),
        ("ONESEAT_JWT_SECRET", SECRET),
    ];

    let output = Oneseat::start("check --workers 3", &variables).exits_with(0);
    assert_holds(&output, "workers = 3 (flag)");
    assert_holds(&output, "max-rooms = 2 (ONESEAT_MAX_ROOMS)");
    assert_holds(&output, "drain-notice = 1s (file)");
    assert_holds(&output, "stateful-reconnect = false (file)");
    let secret = folder.path().join("secret");
    assert_holds(&output, &format!("= {} (file)", secret.display()));
    assert!(
        !output.contains(SECRET) && !output.contains("drain-timeout"),
        "{output}"
    );

    let output = Oneseat::start("serve", &variables).exits_with(1);
    assert_holds(&output, &format!("cannot listen on {listen}"));
    let help = Oneseat::start("serve --help", &variables).exits_with(0);
    assert!(!help.contains(SECRET), "{help}");
}

#[test]
fn check_finds_what_would_stop_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("oneseat.toml");
    for (settings, cause) in [
        (
            "dev = true\nlisen = 1",
            "line 2: unknown setting `lisen`; did you mean `listen`?",
        ),
        ("jwt-public-key = 'oneseat.toml'", "no key found"),
        ("dev = true\nworld = 'missing.toml'", "missing.toml"),
        ("dev = true\nlisten = '0.0.0.0:0'", "loopback only"),
        ("jwt-leeway = '5M'", "`jwt-leeway`: `M` is ambiguous"),
        ("admin-token = '${TOKEN}'", "placeholder"),
        ("data-dir = '~/data'", "only a shell expands"),
        ("dev = true\nping-interval = '1ms'", "at least 100ms"),
        ("dev = true\nsentry-dsn = 'nonsense'", "--sentry-dsn"),
    ] {
        fs::write(&config, settings).unwrap();
        let check = Oneseat::start("check", &[("ONESEAT_CONFIG", config.to_str().unwrap())]);
        assert_holds(check.exits_with(1).lines().last().unwrap(), cause);
    }
}

#[test]
fn the_manuals_commands_use_real_flags_and_name_an_audience() {
    let help = Oneseat::start("serve --help", &[]).exits_with(0);
    let flags: Vec<_> = help.split_whitespace().collect();
    let mut commands = 0;
    for folder in ["", "docs", "docs/osu"] {
        let pages = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        let pages = pages.map(|page| page.unwrap().path());
        for page in pages.filter(|page| page.extension() == Some("md".as_ref())) {
            let text = fs::read_to_string(page).unwrap().replace("\\\n", " ");
            for rest in text.split("oneseat serve ").skip(1) {
                let command = rest.split(['`', '\n', '#']).next().unwrap();
                let mut used = command.split(' ').filter(|it| it.starts_with("--"));
                assert!(used.all(|flag| flags.contains(&flag)), "{command}");
                assert_eq!(
                    command.contains("--jwt-"),
                    command.contains("audience"),
                    "{command}"
                );
                commands += 1;
            }
        }
    }
    assert_ne!(commands, 0);
}
