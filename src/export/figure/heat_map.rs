//! Square heat maps of fractions, side by side on one color scale.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{DrawResult, Drawable};

const CELL_SIZE: i32 = 62;
const PANEL_GAP: i32 = 22;
const LEFT_MARGIN: i32 = 118;
const TOP_MARGIN: i32 = 36;
const BOTTOM_MARGIN: i32 = 54;
/// For the title of the columns.
const MIN_WIDTH: i32 = 500;
const FULL_COLOR: [f64; 3] = [0.0, 92.0, 150.0];

/// A fraction, with its margin of error.
pub type Estimate = Option<(f64, Option<f64>)>;

#[derive(Clone)]
pub struct HeatMap {
    /// Of the rows, and of the columns.
    pub axis_titles: [&'static str; 2],
    pub row_names: Vec<String>,
    pub column_names: Vec<String>,
    /// A title, and the rows of cells.
    pub panels: Vec<(String, Vec<Vec<Estimate>>)>,
}

impl HeatMap {
    /// The height and the width of a panel.
    fn get_panel_size(&self) -> [i32; 2] {
        [&self.row_names, &self.column_names].map(|names| CELL_SIZE * names.len() as i32)
    }
}

impl Drawable for HeatMap {
    fn get_size(&self) -> (u32, u32) {
        let [height, width] = self.get_panel_size();
        (
            (LEFT_MARGIN + (width + PANEL_GAP) * self.panels.len() as i32).max(MIN_WIDTH) as u32,
            (TOP_MARGIN + height + BOTTOM_MARGIN) as u32,
        )
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> DrawResult {
        let [height, width] = self.get_panel_size();
        let (bottom, right) = (TOP_MARGIN + height, self.get_size().0 as i32);
        let draw_text = |text: &str, position, size: i32, color: RGBColor| {
            let style =
                ("sans-serif", size).into_font().color(&color).pos(Pos::new(HPos::Center, VPos::Center));
            area.draw_text(text, &style, position)
        };
        let get_center = |start: i32, index: i32| start + CELL_SIZE * index + CELL_SIZE / 2;
        let rotated = ("sans-serif", 17).into_font().transform(FontTransform::Rotate270).color(&BLACK);
        area.draw_text(
            self.axis_titles[0],
            &rotated.pos(Pos::new(HPos::Center, VPos::Center)),
            (16, TOP_MARGIN + height / 2),
        )?;
        draw_text(self.axis_titles[1], ((LEFT_MARGIN + right - PANEL_GAP) / 2, bottom + 38), 17, BLACK)?;
        for (name, row) in self.row_names.iter().zip(0..) {
            draw_text(name, (LEFT_MARGIN - 42, get_center(TOP_MARGIN, row)), 16, BLACK)?;
        }
        for ((title, rows), left) in
            self.panels.iter().zip((LEFT_MARGIN..).step_by((width + PANEL_GAP) as usize))
        {
            draw_text(title, (left + width / 2, TOP_MARGIN / 2), 20, BLACK)?;
            for (name, column) in self.column_names.iter().zip(0..) {
                draw_text(name, (get_center(left, column), bottom + 13), 15, BLACK)?;
            }
            let cells = rows.iter().zip(0..).flat_map(|(cells, row)| {
                cells.iter().zip(0..).map(move |(cell, column)| (cell, row, column))
            });
            for (cell, row, column) in cells {
                let (x, y, half) = (get_center(left, column), get_center(TOP_MARGIN, row), CELL_SIZE / 2 - 1);
                let Some((fraction, margin)) = *cell else { continue };
                let [red, green, blue] =
                    FULL_COLOR.map(|full| (244.0 + (full - 244.0) * fraction.clamp(0.0, 1.0)) as u8);
                area.draw(&Rectangle::new(
                    [(x - half, y - half), (x + half, y + half)],
                    RGBColor(red, green, blue).filled(),
                ))?;
                let color = if fraction > 0.55 { WHITE } else { BLACK };
                draw_text(&format!("{}%", (100.0 * fraction).round() + 0.0), (x, y - 6), 20, color)?;
                margin.map_or(Ok(()), |margin| {
                    draw_text(&format!("±{:.0}", 100.0 * margin), (x, y + 14), 14, color)
                })?;
            }
        }
        Ok(())
    }
}
