//! A bar chart as SVG: panels side by side, each on a scale of its own, with the same bars in each.

const WIDTH: usize = 840;
const MARGIN: usize = 24;
const LABELS_WIDTH: usize = 180;
/// Room for the figure after the longest bar.
const FIGURE_WIDTH: usize = 64;
const BARS_TOP: usize = 88;
const ROW_HEIGHT: usize = 42;
const BAR_HEIGHT: usize = 26;

/// The chart has its own background, since a page's theme need not be the one that the browser reports.
const STYLE: &str = "\
text { font: 14px system-ui, sans-serif; fill: #22272e }
.heading { font-size: 17px }
.heading, .title, text.highlighted { font-weight: 600 }
.note { font-size: 12px; fill: #5c6570 }
rect { fill: #a3adb8 }
rect.highlighted { fill: #0b7fc2 }
.background { fill: #fff; stroke: #d5dae0 }
@media (prefers-color-scheme: dark) {
  text { fill: #e4e9ee }
  .note { fill: #9ba5b0 }
  rect { fill: #66717d }
  rect.highlighted { fill: #45b0ee }
  .background { fill: #12161c; stroke: #39414b }
}";

/// Its texts are not escaped.
pub struct Bar {
    pub label: &'static str,
    pub note: &'static str,
    pub value: f64,
    pub highlighted: bool,
}

pub struct Panel {
    pub title: String,
    pub bars: Vec<Bar>,
}

impl Bar {
    fn class(&self) -> &'static str {
        if self.highlighted { "highlighted" } else { "plain" }
    }
}

pub fn svg(heading: &str, panels: &[Panel]) -> String {
    let bars = panels.first().map_or(&[][..], |panel| &panel.bars);
    let height = row_top(bars.len()) + MARGIN / 2;
    let mut elements = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">"#),
        format!("<title>{heading}</title>"),
        format!("<style>\n{STYLE}\n</style>"),
        format!(
            r#"<rect class="background" x="1" y="1" width="{}" height="{}" rx="8"/>"#,
            WIDTH - 2,
            height - 2
        ),
        text("heading", MARGIN, MARGIN + 14, heading),
    ];
    for (row, bar) in bars.iter().enumerate() {
        elements.push(text(bar.class(), MARGIN, row_top(row) + 11, bar.label));
        elements.push(text("note", MARGIN, row_top(row) + 26, bar.note));
    }
    for (column, panel) in panels.iter().enumerate() {
        let width = (WIDTH - MARGIN - LABELS_WIDTH) / panels.len();
        elements.extend(draw_panel(panel, MARGIN + LABELS_WIDTH + column * width, width));
    }
    elements.join("\n") + "\n</svg>\n"
}

fn draw_panel(panel: &Panel, left: usize, width: usize) -> Vec<String> {
    let largest = panel.bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
    let mut elements = vec![text("title", left, BARS_TOP - 14, &panel.title)];
    for (row, bar) in panel.bars.iter().enumerate() {
        let length = (bar.value / largest * (width - FIGURE_WIDTH) as f64).round() as usize;
        let class = bar.class();
        let top = row_top(row);
        elements.push(format!(
            r#"<rect class="{class}" x="{left}" y="{top}" width="{length}" height="{BAR_HEIGHT}" rx="2"/>"#
        ));
        let decimals = if bar.value < 1.0 { 2 } else { 1 };
        elements.push(text(class, left + length + 7, top + 18, &format!("{:.decimals$}", bar.value)));
    }
    elements
}

fn row_top(row: usize) -> usize {
    BARS_TOP + row * ROW_HEIGHT
}

fn text(class: &str, x: usize, y: usize, content: &str) -> String {
    format!(r#"<text class="{class}" x="{x}" y="{y}">{content}</text>"#)
}
