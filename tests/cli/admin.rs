//! The operator's commands against a running server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{HUBS, Oneseat, assert_holds};

const TOKEN: (&str, &str) = ("ONESEAT_ADMIN_TOKEN", "open sésame\n");

/// A server that an idle user keeps draining, and its operator.
struct Site {
    server: Oneseat,
    url: String,
    admin_url: String,
}

impl Site {
    fn start() -> Self {
        let (mut server, url) = Oneseat::serve("--dev --drain-notice 1h", &[TOKEN]);
        let admin_url = server.expect("admin on ").replace("admin on ", "");
        Self {
            server,
            url,
            admin_url,
        }
    }

    fn command(&self, arguments: &str) -> Oneseat {
        Oneseat::start(arguments, &[TOKEN, ("ONESEAT_ADMIN_URL", &self.admin_url)])
    }

    fn run(&self, arguments: &str) -> String {
        self.command(arguments).exits_with(0)
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    #[cfg(unix)]
    fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.server.child.id());
        let status = std::process::Command::new("sh")
            .args(["-c", &kill])
            .status();
        assert!(status.unwrap().success());
    }
}

#[test]
fn an_operator_finds_a_user_kicks_them_and_reads_why_they_left() {
    let mut site = Site::start();
    let player = Oneseat::log_in(&site.url);
    assert_holds(
        &site.run("status"),
        "MetadataHub 1, MultiplayerHub 1, RefereeHub 0, SpectatorHub 1",
    );
    assert_eq!(site.json("status")["users"], 1);
    assert_holds(&site.run("user 13"), "online");

    assert_eq!(
        site.run("kick 13"),
        "Kicked user 13. Told 3 connections to log out.\n"
    );
    let output = player.exits_with(0);
    for hub in HUBS {
        assert_holds(&output, &format!("[{hub}] DisconnectRequested()"));
    }
    site.server.expect("closed by the server: kicked");
    assert_holds(
        &site.run("user 13"),
        "at 127.0.0.1 was kicked by an operator",
    );
    assert_eq!(site.run("kick 14"), "User 14 is not connected.\n");
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_and_flags() {
    let script = Oneseat::start("completions bash", &[]).exits_with(0);
    let typed = r#"
        COMP_WORDS=(oneseat rev) COMP_CWORD=1; _oneseat oneseat rev oneseat; echo "$COMPREPLY"
        COMP_WORDS=(oneseat serve --log-f) COMP_CWORD=2; _oneseat oneseat --log-f serve
        echo "$COMPREPLY""#;
    let bash = std::process::Command::new("bash")
        .args(["-c", &format!("{script}{typed}")])
        .output();
    assert_eq!(bash.unwrap().stdout, b"revoke\n--log-format\n");
}

#[test]
fn users_bans_and_nodes_are_listed_in_words_and_in_json() {
    let site = Site::start();
    assert_eq!(site.run("users"), "None found.\n");
    let _player = Oneseat::log_in(&site.url);
    assert_holds(&site.run("users 13"), "\n13    online  2");
    assert_eq!(site.json("users")["items"][0]["user"], "13");
    assert_eq!(site.json("users 14")["total"], 0);

    site.run("ban 21");
    site.run("revoke a&b");
    assert_eq!(
        site.run("bans --limit 1"),
        "KIND  ID  UNTIL\nuser  21  lifted\n1 of 2. For the next page, add --after user:21\n"
    );
    assert_eq!(site.json("bans --after user:21")["items"][0]["id"], "a&b");
    assert_eq!(site.json("bans a&b")["total"], 1);
    assert_holds(&site.run("nodes"), &site.url.replace("http://", ""));
    assert_eq!(site.json("nodes")["items"][0]["users"], 1);
}

#[test]
fn a_backend_publishes_with_a_token_of_its_own() {
    let token = ("ONESEAT_PUBLISH_TOKEN", "backend");
    let (mut server, url) = Oneseat::serve("--dev", &[TOKEN, token]);
    let admin_url = server.expect("admin on ").replace("admin on ", "");
    let publish = |arguments: &str| {
        let variables = [token, ("ONESEAT_ADMIN_URL", &admin_url)];
        Oneseat::start(&format!("publish {arguments}"), &variables)
    };
    let mut player = Oneseat::log_in(&url);

    let sent = publish(r#"metadata Purchased "hat" -3 --user 13"#).exits_with(0);
    assert_eq!(sent, "Published 1 event.\n");
    player.expect(r#"[metadata] Purchased("hat", -3)"#);

    let mut piped = publish("--file - --json");
    let list = "\u{feff}[{\"hub\":\"spectator\",\"all\":true,\"target\":\"Café\"}]\r\n";
    let utf16 = Vec::from_iter(list.encode_utf16().flat_map(u16::to_le_bytes));
    piped.child.stdin.take().unwrap().write_all(&utf16).unwrap();
    assert_eq!(piped.exits_with(0), "{\"published\":1}\n");
    player.expect("[spectator] Café()");

    assert_holds(&publish("--all metadata T hat").exits_with(2), "quoted");
    assert_holds(&publish("metadata T").exits_with(2), "--user");
    assert_holds(&publish("--all chat T").exits_with(1), "no hub `chat`");
    let same = Oneseat::start("check --dev --admin-token backend", &[token]);
    assert_holds(&same.exits_with(1), "the same as the admin token");
}

#[test]
fn a_look_up_that_a_node_did_not_answer_says_so() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let mut head = BufReader::new(&socket).lines();
        while !head.next().unwrap().unwrap().is_empty() {}
        let body = r#"{"user":"13","connections":[],"history":[],"unanswered_nodes":["a1","b2"]}"#;
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}", body.len());
        write!(
            socket,
            "{head}\r\nContent-Type: application/json\r\n\r\n{body}"
        )
        .unwrap();
    });

    let command = format!("user 13 --admin-url http://{address}");
    let output = Oneseat::start(&command, &[TOKEN]).exits_with(0);
    assert_holds(&output, "unknown");
    assert_holds(&output, "nodes that did not answer: a1, b2");
}

#[test]
fn bans_and_revocations_are_set_and_lifted() {
    let mut site = Site::start();
    let ban = site.json("ban 13 --for 2h");
    let left = ban["until"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap()
        - jiff::Timestamp::now();
    assert_eq!((left.as_secs_f64() / 3600.0).round(), 2.0);
    site.server
        .expect("[user:13] an operator banned this user until 2");
    let refused = Oneseat::start(&format!("connect --user 13 --url {}", site.url), &[]);
    assert_holds(&refused.exits_with(1), "this user is banned");
    assert_eq!(site.run("ban 13 --lift"), "User 13 is not banned now.\n");

    let player = Oneseat::log_in(&site.url);
    let user = site.json("user 13");
    let jti = user["connections"][0]["token_id"].as_str().unwrap();
    let revoked = site.run(&format!("revoke -- {jti}"));
    assert_holds(&revoked, "is revoked until lifted. Told 3 connections");
    assert_holds(&player.exits_with(0), "DisconnectRequested()");
    assert_eq!(site.json("revoke other --lift"), json!({ "lifted": false }));

    assert_holds(
        &site.command("ban 13 --for 0s").exits_with(1),
        "bad duration",
    );
    site.command("ban 13 --for 1h --lift").exits_with(2);
    assert!(site.json("user 13")["ban"].is_null());
}

#[test]
fn a_user_id_reaches_the_server_whole_and_the_terminal_escaped() {
    let site = Site::start();
    let id = "a/b%2F?\x1b[2J\u{9b}\u{202e}";
    let banned = site.run(&format!("ban {id}"));
    assert_holds(&banned, r"User a/b%2F?\u{1b}[2J\u{9b}\u{202e} is banned");
    assert_holds(&site.run(&format!("user {id}")), "Banned until  lifted");
    for flags in ["", "--json"] {
        assert!(
            !site
                .run(&format!("user {id} {flags}"))
                .contains(['\x1b', '\u{9b}', '\u{202e}'])
        );
    }
    assert_eq!(site.json(&format!("user {id}"))["user"], id);
}

#[test]
fn a_command_that_fails_says_what_to_change_and_never_shows_a_token() {
    let site = Site::start();
    let status = |url: &str, variables| {
        Oneseat::start(&format!("status --admin-url {url}"), variables).exits_with(1)
    };
    assert_holds(&status(&site.admin_url, &[]), "set ONESEAT_ADMIN_TOKEN");
    assert_holds(
        &status(&site.admin_url, &[(TOKEN.0, "sésame")]),
        "token is wrong",
    );
    assert_holds(&status(&site.url, &[TOKEN]), "not as the admin API does");
    for arguments in ["serve --help", "check --dev"] {
        assert!(!site.run(arguments).contains("sésame"));
    }

    site.run("drain");
    let log = site.server.exits_with(0);
    assert_holds(&log, "refused an admin request from 127.0.0.1");
    assert!(!log.contains("sésame"));
}

#[test]
fn an_empty_server_answers_a_drain_before_it_exits() {
    let site = Site::start();
    assert_eq!(
        site.run("drain"),
        "Draining: no user or room is left\nThe server has exited.\n"
    );
    site.server.exits_with(0);
}

#[test]
fn a_drain_is_followed_until_the_server_exits() {
    let site = Site::start();
    let mut player = Oneseat::log_in(&site.url);
    let (mut words, mut json) = (site.command("drain"), site.command("drain --json"));
    words.expect("Draining: waiting for 1 idle user; at most");
    json.expect(r#""idle_users":1"#);
    player.expect("ServerShuttingDown()");

    drop(player);
    assert!(words.exits_with(0).ends_with("The server has exited.\n"));
    assert!(json.exits_with(0).ends_with("{\"exited\":true}\n"));
    site.server.exits_with(0);
}

#[cfg(unix)]
#[test]
fn a_drain_begun_through_the_api_is_not_the_first_signal() {
    for (signals, cut_short) in [(&["TERM"][..], false), (&["TERM", "INT"], true)] {
        let site = Site::start();
        let player = Oneseat::log_in(&site.url);
        site.run("drain --no-wait");
        for signal in signals {
            site.signal(signal);
        }
        if !cut_short {
            // The thread that answers this has seen the signal.
            assert_eq!(site.json("status")["connections"]["MetadataHub"], 1);
            drop(player);
        }
        let log = site.server.exits_with(0);
        assert_eq!(log.contains("stopping without waiting"), cut_short, "{log}");
    }
}
