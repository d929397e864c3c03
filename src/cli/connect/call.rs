//! A hub call as it is typed: `metadata UpdateStatus 2`.

use serde_json::{Deserializer, Value};

pub(super) const USAGE: &str = "HUB METHOD [JSON ARGUMENT]...";

#[derive(Debug, PartialEq)]
pub(in crate::cli) struct Call {
    pub hub: String,
    pub method: String,
    pub arguments: Vec<Value>,
}

impl Call {
    /// Reads one line of input. A blank line or a `#` comment is no call.
    pub fn parse(line: &str) -> Result<Option<Self>, String> {
        let (hub, rest) = first_word(line.trim_start_matches('\u{feff}'));
        if hub.is_empty() || hub.starts_with('#') {
            return Ok(None);
        }
        let (method, rest) = first_word(rest);
        if method.is_empty() {
            return Err(format!("a call is {USAGE}"));
        }
        let arguments = Deserializer::from_str(rest)
            .into_iter()
            .collect::<Result<_, _>>();
        let arguments = arguments.map_err(|error| {
            format!("arguments are JSON values with spaces between, and text is quoted: {error}")
        })?;
        Ok(Some(Self {
            hub: hub.into(),
            method: method.into(),
            arguments,
        }))
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_are_json_values() {
        let call = Call::parse(" chat  Say\t-1 \"a b\" { \"to\": [1, 2] } null\r")
            .unwrap()
            .unwrap();
        assert_eq!((&*call.hub, &*call.method), ("chat", "Say"));
        assert_eq!(
            json!(call.arguments),
            json!([-1, "a b", { "to": [1, 2] }, null])
        );
    }

    #[test]
    fn blank_lines_and_comments_are_skipped() {
        assert_eq!(
            ["", " \r", "# chat Say"].map(Call::parse),
            [Ok(None), Ok(None), Ok(None)]
        );
    }

    #[test]
    fn a_mistake_shows_the_form_of_a_call() {
        assert!(Call::parse("chat").unwrap_err().contains("HUB METHOD"));
        assert!(
            Call::parse("chat Say hello")
                .unwrap_err()
                .contains("text is quoted")
        );
    }
}
