//! Renders the screen as an SVG image.

use std::fmt::Write;

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::screen::render_screen;

/// In pixels.
const CELL_WIDTH: f64 = 9.0;
const CELL_HEIGHT: f64 = 18.0;

pub fn render_screenshot(app: &App, size: Size) -> String {
    let mut buffer = Buffer::empty(Rect::from((Position::ORIGIN, size)));
    render_screen(app, &mut buffer);
    let (width, height) = (f64::from(size.width) * CELL_WIDTH, f64::from(size.height) * CELL_HEIGHT);
    let (mut paths, mut text_elements) = (String::new(), String::new());
    for (row, cells) in buffer.content.chunks(usize::from(size.width.max(1))).enumerate() {
        let (mut column, y) = (0, row as f64 * CELL_HEIGHT);
        for span in cells.chunk_by(|a, b| (a.fg, a.bg, a.modifier) == (b.fg, b.bg, b.modifier)) {
            let (x, span_width) = (column as f64 * CELL_WIDTH, span.len() as f64 * CELL_WIDTH);
            let mut fg = format_hex_color(span[0].fg).unwrap_or("#000".into());
            let mut bg = format_hex_color(span[0].bg).unwrap_or("#fff".into());
            if span[0].modifier.contains(Modifier::REVERSED) {
                (fg, bg) = (bg, fg);
            }
            let _ = write!(paths, r#"<path d="M{x} {y}h{span_width}v{CELL_HEIGHT}H{x}z" fill="{bg}"/>"#);
            if span[0].modifier.contains(Modifier::UNDERLINED) {
                let underline_y = y + CELL_HEIGHT - 2.0;
                let _ = write!(paths, r#"<path d="M{x} {underline_y}h{span_width}v1H{x}z" fill="{fg}"/>"#);
            }
            text_elements += &format_text_element(span, column, y, &fg);
            column += span.len();
        }
        text_elements.push('\n');
    }
    let font = r#"font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace" font-size="15""#;
    let start_tag = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" {font}>"#
    );
    format!("{start_tag}\n<g shape-rendering=\"crispEdges\">{paths}</g>\n{text_elements}</svg>\n")
}

/// Each word has its own `x` and `textLength`, so that columns align in any font.
fn format_text_element(span: &[Cell], mut column: usize, y: f64, fg: &str) -> String {
    let mut tspans = String::new();
    for word in
        span.chunk_by(|a, b| [a, b].iter().all(|cell| cell.symbol() != " " && cell.symbol().width() == 1))
    {
        let symbols: String = word.iter().map(Cell::symbol).collect();
        if symbols != " " {
            let escaped = symbols.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let (x, text_length) = (column as f64 * CELL_WIDTH, symbols.width() as f64 * CELL_WIDTH);
            let _ = write!(tspans, r#"<tspan x="{x}" textLength="{text_length}">{escaped}</tspan>"#);
        }
        column += word.len();
    }
    if tspans.is_empty() {
        return tspans;
    }
    let attributes: String = [
        (Modifier::BOLD, r#" font-weight="bold""#),
        (Modifier::ITALIC, r#" font-style="italic""#),
        (Modifier::DIM, r#" opacity=".6""#),
    ]
    .into_iter()
    .filter_map(|(modifier, attribute)| span[0].modifier.contains(modifier).then_some(attribute))
    .collect();
    format!(r#"<text y="{}" fill="{fg}"{attributes}>{tspans}</text>"#, y + 14.0)
}

/// Covers xterm's color cube and grayscale ramp. The palettes use no other colors.
fn format_hex_color(color: Color) -> Option<String> {
    let [red, green, blue] = match color {
        Color::Indexed(index @ 232..) => [8 + 10 * (index - 232); 3],
        Color::Indexed(index @ 16..) => [36, 6, 1]
            .map(|stride| (index - 16) / stride % 6)
            .map(|level| if level == 0 { 0 } else { 55 + 40 * level }),
        _ => return None,
    };
    Some(format!("#{red:02x}{green:02x}{blue:02x}"))
}
