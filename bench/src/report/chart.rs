//! The comparison as a bar chart, each row scaled to its longest bar.

use super::{CENTRIFUGE, FLOOR, JSON, MESSAGE_PACK, PEER, Table, comparison, rounded};

const SERIES: [(&str, &str); 5] = [
    (PEER, "#8250df"),
    (CENTRIFUGE, "#bc4c00"),
    (JSON, "#0969da"),
    (MESSAGE_PACK, "#6cb6ff"),
    (FLOOR, "#afb8c1"),
];
const MARGIN: usize = 16;
const BARS_LEFT: usize = 260;
const BARS_WIDTH: usize = 480;
const LINE: usize = 15;

pub fn svg(table: &Table) -> String {
    let mut shapes = Vec::new();
    let mut x = MARGIN;
    for (name, colour) in SERIES {
        shapes.push(bar(x, MARGIN, 12, colour, name));
        x += 40 + 7 * name.len();
    }

    let mut y = MARGIN + 2 * LINE;
    for row in comparison::MAIN_ROWS {
        let value = |(name, colour)| Some((table.median(row, name)?, colour));
        let bars: Vec<_> = SERIES.into_iter().filter_map(value).collect();
        let Some(longest) = bars.iter().map(|(value, _)| *value).reduce(f64::max) else {
            continue;
        };
        shapes.push(text(MARGIN, y, "bold", row));
        if let Some(ratio) = comparison::ratio(table, row) {
            let gain = match ratio {
                1.0.. => format!("{ratio:.1}× less than {PEER}"),
                _ => format!("{:.1}× more than {PEER}", ratio.recip()),
            };
            shapes.push(text(MARGIN, y + LINE, "normal", &gain));
        }
        for (value, colour) in bars {
            let width = (value / longest * BARS_WIDTH as f64).ceil() as usize;
            shapes.push(bar(BARS_LEFT, y, width, colour, &rounded(value)));
            y += LINE;
        }
        y += LINE;
    }

    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{y}" viewBox="0 0 800 {y}" font-family="sans-serif" font-size="12">
<title>oneseat beside ASP.NET Core SignalR and Centrifuge; shorter is better</title>
<rect width="800" height="{y}" fill="white"/>
{}
</svg>
"#,
        shapes.join("\n")
    )
}

fn bar(x: usize, y: usize, width: usize, colour: &str, label: &str) -> String {
    let label = text(x + width + 5, y, "normal", label);
    format!(r#"<rect x="{x}" y="{y}" width="{width}" height="12" fill="{colour}"/>{label}"#)
}

fn text(x: usize, top: usize, weight: &str, words: &str) -> String {
    format!(
        r#"<text x="{x}" y="{}" font-weight="{weight}">{words}</text>"#,
        top + 10
    )
}
