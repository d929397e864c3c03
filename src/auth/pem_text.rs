//! Reads PEM as people save it: with any line ends or none, indentation, and text around it.

use pem::Pem;

/// Every block in `text`, or `None` if one is damaged or cut short.
pub(crate) fn blocks(text: &str) -> Option<Vec<Pem>> {
    // A key copied from JSON or a .env file has its line ends spelt out.
    let text = text.replace("\\r", "\n").replace("\\n", "\n");
    let lines = text.split(['\r', '\n']).map(str::trim);
    let text = Vec::from_iter(lines.filter(|line| !line.is_empty())).join("\n");
    let blocks = pem::parse_many(&text).ok()?;
    let is_whole = |marker| text.matches(marker).count() == blocks.len();
    (is_whole("-----BEGIN ") && is_whole("-----END ")).then_some(blocks)
}
