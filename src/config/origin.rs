//! Web origins, as browsers send them and as `--allow-origin` lists them.

use super::value::plain;

/// Spells an origin as browsers send it.
pub(crate) fn origin(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    let (scheme, host) = text.split_once("://")?;
    let host = host.trim_end_matches('/');
    let host = match scheme {
        "https" | "wss" => host.strip_suffix(":443").unwrap_or(host),
        "http" | "ws" => host.strip_suffix(":80").unwrap_or(host),
        _ => host,
    };
    let only = |text: &str, others: &str| {
        (text.chars()).all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let is_valid = only(scheme, "+-.") && only(host, "-._:[]");
    (is_valid && (scheme == "file" || !host.is_empty())).then(|| format!("{scheme}://{host}"))
}

/// Reads a value of `--allow-origin`.
pub(super) fn origin_pattern(typed: &str) -> Result<String, String> {
    let text = plain(typed)?;
    let pattern = match text.split_once("://*.") {
        None if matches!(text, "*" | "null") => Some(text.into()),
        None => origin(text),
        Some((scheme, domain)) => {
            origin(&format!("{scheme}://{domain}")).map(|it| it.replacen("://", "://*.", 1))
        }
    };
    const EXPECTED: &str = "write a scheme and a host in ASCII with no path, such as \
                            https://game.example or https://*.game.example, or *";
    pattern.ok_or(EXPECTED.into())
}

/// Whether one of the `patterns` covers the `Origin` that a browser sent.
pub(crate) fn allows_origin(patterns: &[String], sent: &str) -> bool {
    let spelled = origin(sent);
    let covers = |pattern: &String| match (pattern.split_once('*'), &spelled) {
        (Some(("", "")), _) => true,
        (Some((scheme, domain)), Some(it)) => it.starts_with(scheme) && it.ends_with(domain),
        (None, Some(it)) => it == pattern,
        (_, None) => sent == "null" && pattern == "null",
    };
    patterns.iter().any(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_it_says_and_no_more() {
        let portal = "https://*.portal.example";
        for (typed, sent, is_allowed) in [
            ("https://Game.Example/", "https://game.example", true),
            ("'https://game.example:443'", "https://game.example", true),
            (" http://localhost:8080", "http://localhost:8080", true),
            ("http://localhost:8080", "http://localhost", false),
            ("capacitor://localhost", "capacitor://localhost", true),
            ("*", "null", true),
            ("null", "null", true),
            ("file://", "file://", true),
            ("file://", "null", false),
            (portal, "https://a.b.portal.example", true),
            (portal, "https://portal.example", false),
            (portal, "https://otherportal.example", false),
            (portal, "https://a.portal.example.net", false),
            (portal, "https://a.portal.example:8443", false),
            (portal, "http://a.portal.example", false),
            (portal, "https://other.net/.portal.example", false),
        ] {
            let patterns = [origin_pattern(typed).unwrap()];
            assert_eq!(allows_origin(&patterns, sent), is_allowed, "{typed} {sent}");
        }
    }

    #[test]
    fn what_no_browser_sends_is_refused() {
        for typed in [
            "game.example",
            "https://",
            "https://*.",
            "https://game.example/play",
            "https://game.example?a",
            "https://game.example:*",
            "https://game-*.example",
            "https://spiel.köln",
            "\"https://a.example",
            "https://a.example;https://b.example",
        ] {
            assert!(origin_pattern(typed).is_err(), "{typed}");
        }
    }
}
