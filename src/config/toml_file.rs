//! Decodes a TOML file that a person wrote, and reports a mistake in it by its line.

/// A mistake in a TOML file.
pub(crate) struct TomlFault {
    /// Where the mistake starts, in bytes from the start of the text.
    offset: usize,
    reason: String,
}

impl TomlFault {
    pub fn new(offset: usize, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self { offset, reason }
    }

    /// The parser's own error. Text pasted from a web page can hold characters that look right and
    /// are not TOML, so the reason names any that are on the line.
    pub fn from_parser(error: &toml::de::Error, text: &str) -> Self {
        let offset = error.span().unwrap_or_default().start;
        let line = text.lines().nth(line_index(text, offset));
        let hint = match line.unwrap_or_default() {
            line if line.contains('\u{a0}') => {
                " (the line has a no-break space, also called a non-breaking space)"
            }
            line if line.contains(['“', '”', '‘', '’']) => " (the line has curly quotes)",
            _ => "",
        };
        Self::new(offset, format!("{}{hint}", error.message().trim_end()))
    }
}

/// Decodes a file's bytes and gives the text to `read`. An error is `line N: reason`.
pub(crate) fn parse<T>(
    bytes: &[u8],
    read: impl FnOnce(&str) -> Result<T, TomlFault>,
) -> Result<T, String> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let outcome = if had_errors {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        Err(TomlFault::new(offset, "not UTF-8: save the file as UTF-8"))
    } else {
        read(&text)
    };
    outcome.map_err(|TomlFault { offset, reason }| {
        format!("line {}: {reason}", 1 + line_index(&text, offset))
    })
}

fn line_index(text: &str, offset: usize) -> usize {
    let before = text.bytes().take(offset);
    before.filter(|&byte| byte == b'\n').count()
}
