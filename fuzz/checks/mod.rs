//! What the fuzz targets check. fuzz/README.md describes them.
//!
//! A check of private parsers is the `fuzz` module of the module that owns them.

mod http;
mod streams;
mod tokens;
mod types;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

pub(crate) use self::types::relay;
use crate::{cli, cluster, osu};

/// Stands for a password or a token, which must not be shown.
pub(crate) const SECRET: &str = "kept-from-everyone-but-the-server";

/// Gives one input to the target that `FUZZ_TARGET` names, which panics if it finds a fault.
pub fn check(data: &[u8]) {
    static TARGET: LazyLock<String> = LazyLock::new(|| env::var("FUZZ_TARGET").unwrap());

    let text = || String::from_utf8_lossy(data);
    // fuzz/run takes its list of targets from these lines.
    match TARGET.as_str() {
        "handshake" => streams::handshake(data),
        "json" => streams::json(data),
        "messagepack" => streams::messagepack(data),
        "values" => types::values(data),
        "dotnet" => types::dotnet(data),
        "game" => osu::fuzz::game(data),
        "paths" => http::paths(&text()),
        "requests" => http::requests(data),
        "admin" => http::admin(data),
        "tokens" => tokens::tokens(data),
        "keys" => tokens::keys(data),
        "config" => cli::fuzz::config(data),
        "terminal" => cli::fuzz::terminal(&text()),
        "redis_url" => cluster::fuzz::redis_url(&text()),
        "cluster" => cluster::fuzz::cluster(data),
        "world" => osu::fuzz::world(data),
        "mods" => osu::fuzz::mods(data),
        "osu_web" => osu::web::fuzz::osu_web(&text()),
        "replays" => osu::web::replays::fuzz::replays(data),
        other => panic!("there is no target {other}"),
    }
}

/// Saves an input for a parser that takes a path.
pub(crate) fn file(data: &[u8]) -> PathBuf {
    let path = env::var_os("FUZZ_FILE").unwrap();
    fs::write(&path, data).unwrap();
    path.into()
}
