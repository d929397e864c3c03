//! Holds the direction of imports between the folders of `src`. actors.md explains the layers.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may import those in earlier rows, and no other.
const LAYERS: [&[&str]; 14] = [
    &["signalr", "rules"],
    &["clock", "encoding", "outbound"],
    &["config", "telemetry"],
    &["environment", "error"],
    &["auth"],
    &["delivery"],
    &["backplane"],
    &["hub", "drain"],
    &["actors"],
    &["transport", "cluster"],
    &["admin"],
    &["server"],
    &["osu", "testing"],
    &["cli"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

/// The files under `path`, without the tests, which may import anything.
fn sources(path: &Path) -> Vec<PathBuf> {
    if path.file_stem().unwrap() == "tests" {
        Vec::new()
    } else if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect()
    } else {
        Vec::from_iter((path.extension() == Some("rs".as_ref())).then(|| path.to_owned()))
    }
}

/// The word after each `crate::` in a file's code. It is empty for `crate::{`.
fn imports(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines()
        .filter(|line| !line.trim_start().starts_with("//") && !line.contains("(in crate::"))
        .flat_map(|line| line.split("crate::").skip(1))
        .map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .map(|mut words| words.next().unwrap().to_owned())
        .collect()
}

/// The files of `osu` that share private plumbing: the TOML reader and the HTTP client.
fn shares_plumbing(file: &Path) -> bool {
    file.ends_with("osu/world/file.rs")
        || file.ends_with("osu/web/variables.rs")
        || file.ends_with("osu/web/http.rs")
}

#[test]
fn imports_point_one_way() {
    let mut broken = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if matches!(module, "lib" | "main") {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("{module} has no layer"));
        for file in sources(&path) {
            for import in imports(&file) {
                let allowed = match layer(&import) {
                    _ if import == module => true,
                    // Anything else is the public API in lib.rs, which stands on the server.
                    None => Some(own) > layer("server"),
                    Some(_) if module == "osu" => import == "encoding" || shares_plumbing(&file),
                    Some(other) => other < own,
                };
                if !allowed {
                    broken.push(format!("{} imports crate::{import}", file.display()));
                }
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
