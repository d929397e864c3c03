//! Settings as people type them: each means what it says, or is refused with the cause.

use std::fs;
use std::path::Path;

use super::{Oneseat, SECRET, assert_holds};

const PEM: &str = "-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----";

#[test]
fn a_key_needs_an_audience_or_the_word_that_there_is_none() {
    let key = ("ONESEAT_JWT_SECRET", SECRET);
    for command in [
        "serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0",
        "check",
        "check --jwt-audience ,",
    ] {
        let output = Oneseat::start(command, &[key]).exits_with(1);
        assert_holds(&output, "pass --jwt-audience");
        assert_holds(&output, "--jwt-no-audience");
    }
    for flag in ["--jwt-audience game", "--jwt-no-audience", "--dev"] {
        Oneseat::start(&format!("check {flag}"), &[key]).exits_with(0);
    }
}

#[test]
fn no_setting_takes_a_placeholder() {
    let help = Oneseat::start("serve --help", &[]).exits_with(0);
    let words = help.split([' ', '\n', '=', ']']);
    let variables: Vec<_> = words.filter(|it| it.starts_with("ONESEAT_")).collect();
    assert!(variables.contains(&"ONESEAT_ADMIN_TOKEN"), "{help}");
    for name in variables {
        let output = Oneseat::start("check", &[(name, "${UNSET}")]).exits_with(2);
        assert_holds(&output, "invalid value");
    }
}

#[test]
fn a_refused_secret_is_not_shown() {
    for (name, value, cause) in [
        ("ONESEAT_ADMIN_TOKEN", "'hush'", "quotes"),
        ("ONESEAT_JWT_SECRET", "hush${REST}", "placeholder"),
        ("ONESEAT_REDIS_URL", "redis://:hush@${HOST}", "placeholder"),
        ("ONESEAT_JWT_SECRET_FILE", PEM, "PEM text"),
        ("ONESEAT_TLS_CERT", PEM, "PEM text"),
        ("ONESEAT_TLS_KEY", PEM, "PEM text"),
        ("ONESEAT_REDIS_CERT", PEM, "PEM text"),
        ("ONESEAT_REDIS_KEY", PEM, "PEM text"),
    ] {
        let output = Oneseat::start("check --dev", &[(name, value)]).exits_with(2);
        assert_holds(&output, cause);
        assert!(!output.contains("hush"), "{output}");
    }
}

#[test]
fn a_secret_that_is_given_in_place_of_its_file_is_not_shown() {
    let secret = "0123456789abcdef".repeat(2);
    let command = format!("check --dev --jwt-secret-file {secret}");
    let output = Oneseat::start(&command, &[]).exits_with(1);
    assert_holds(&output, "--jwt-secret-file: ");
    assert!(!output.contains(&secret), "{output}");
}

#[test]
fn help_shows_no_variable_that_could_hold_a_key_or_a_password() {
    let endings = [
        "KEY",
        "CERT",
        "SECRET",
        "SECRET_FILE",
        "TOKEN",
        "URL",
        "DSN",
    ];
    for command in ["serve --help", "connect --help", "kick --help"] {
        let help = Oneseat::start(command, &[]).exits_with(0);
        let names = help.split([' ', '\n', '=', ']']);
        let names = names.filter(|it| it.starts_with("ONESEAT_"));
        let names = names.filter(|it| endings.iter().any(|ending| it.ends_with(ending)));
        let variables = Vec::from_iter(names.map(|name| (name, "hush")));
        assert!(!variables.is_empty(), "{help}");
        let help = Oneseat::start(command, &variables).exits_with(0);
        assert!(!help.contains("hush"), "{help}");
    }
}

#[test]
fn a_refused_address_is_not_shown_with_its_password() {
    for (command, name) in [
        ("connect --user 13", "ONESEAT_URL"),
        ("kick 13", "ONESEAT_ADMIN_URL"),
    ] {
        let output = Oneseat::start(command, &[(name, "me:hush@127.0.0.1:1")]).exits_with(2);
        assert_holds(&output, "expected an address");
        assert!(!output.contains("hush"), "{output}");
    }
}

#[test]
fn an_env_file_may_have_quotes_spaces_and_carriage_returns() {
    let variables = [
        ("ONESEAT_DEV", "\"true\"\r"),
        ("ONESEAT_WORKERS", "'1'"),
        ("ONESEAT_LOG_FORMAT", "text\r"),
        ("ONESEAT_SECOND_LOGIN", "'refuse'"),
        ("ONESEAT_MAX_NESTING_DEPTH", "\"16\"\r"),
        ("ONESEAT_DRAIN_NOTICE", "\"\""),
        ("ONESEAT_JWT_AUDIENCE", "a, b"),
        ("ONESEAT_JWT_ISSUER", "\"web\"\r"),
    ];
    let (_server, url) = Oneseat::serve("", &variables);
    let token = super::get(&url, "/dev/token?user=13&aud=b&iss=web", "localhost");
    let token = token.lines().last().unwrap();
    Oneseat::start(&format!("connect --url {url} --token {token}"), &[]).expect("Logged in");
}

#[test]
fn a_misspelt_variable_is_named_and_those_of_kubernetes_are_harmless() {
    for typed in ["ONESEAT_JWT_ISUER", "ONESEAT_ISSUER", "oneseat_jwt_issuer"] {
        for command in ["check --dev", "serve --dev"] {
            let output = Oneseat::start(command, &[(typed, "web")]).exits_with(1);
            assert_holds(
                &output,
                &format!("{typed}; did you mean ONESEAT_JWT_ISSUER?"),
            );
        }
    }
    let harmless = [
        ("ONESEAT_PORT", "tcp://10.0.0.1:8080"),
        ("ONESEAT_PORT_8080_TCP_ADDR", "10.0.0.1"),
        ("ONESEAT_SERVICE_HOST", "10.0.0.1"),
        ("ONESEAT_REDIS_PORT", "tcp://10.0.0.2:6379"),
        ("ONESEAT_ADMIN_URL", "http://127.0.0.1:8081"),
        ("ONESEAT_IMAGE", "oneseat:latest"),
    ];
    let output = Oneseat::start("check --dev", &harmless).exits_with(0);
    let named: Vec<_> = output.lines().filter(|it| it.contains("ignored")).collect();
    assert_eq!(named, ["ONESEAT_IMAGE is no setting, and is ignored"]);
}

#[test]
fn a_variable_of_osu_web_that_cannot_be_read_stops_the_start() {
    let variables = [("SAVE_REPLAYS", "ture"), ("DB_PASS", "'hush'")];
    let output = Oneseat::start("check --osu-web", &variables).exits_with(1);
    assert_holds(&output, "SAVE_REPLAYS: write true or false");
    assert_holds(&output, "DB_PASS: the quotes");
    assert!(!output.contains("hush"), "{output}");
}

#[test]
fn the_health_check_finds_the_admin_listener_however_it_is_written() {
    let (mut server, _) = Oneseat::serve("--dev", &[]);
    let admin = server.expect("admin on ");
    let port = admin.rsplit(':').next().unwrap();
    for host in ["", ":", "*:", "localhost:", "http://+:"] {
        let address = format!("{host}{port}");
        Oneseat::start("health", &[("ONESEAT_ADMIN_LISTEN", &address)]).exits_with(0);
    }
    drop(server);
    let output = Oneseat::start(&format!("health --admin-listen :{port}"), &[]).exits_with(1);
    assert_holds(&output, "no answer from 127.0.0.1");
}

#[test]
fn check_opens_the_data_folder_and_leaves_it_as_it_was() {
    let parent = tempfile::tempdir().unwrap();
    let file = parent.path().join("oneseat.sqlite");
    let contents = || {
        let paths = fs::read_dir(parent.path()).unwrap();
        let paths = paths.map(|entry| entry.unwrap().path());
        Vec::from_iter(paths.map(|path| (fs::read(&path).ok(), path)))
    };
    let check = |folder: &Path, code| {
        let before = contents();
        let variables = [("ONESEAT_DATA_DIR", folder.to_str().unwrap())];
        let output = Oneseat::start("check --dev", &variables).exits_with(code);
        assert!(contents() == before, "the folder has changed:\n{output}");
        output
    };
    check(&parent.path().join("not/yet"), 0);

    for (format, code, verdict) in [(0, 0, "are valid"), (1000, 1, "from a newer release")] {
        let database = rusqlite::Connection::open(&file).unwrap();
        let pragmas = format!("PRAGMA journal_mode = wal; PRAGMA user_version = {format}");
        database.execute_batch(&pragmas).unwrap();
        drop(database);
        assert_holds(&check(parent.path(), code), verdict);
    }

    fs::write(&file, "not what it should be ".repeat(100)).unwrap();
    assert_holds(&check(parent.path(), 1), "not a database");
    assert_holds(&check(&file.join("data"), 1), "cannot write to the data");
}
