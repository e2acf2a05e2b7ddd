//! A plotters backend that writes the commands of a `tikzpicture`, whose unit is a pixel and whose y is down.

use std::convert::Infallible;
use std::fmt::Write;

use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
    FontTransform,
};

use crate::export::latex_text::escape_latex;

/// In points. The picture is then scaled to its column.
const PIXEL_SIZE: f64 = 0.5;
/// plotters' font size is the height of a line.
const LINE_HEIGHT_PER_EM: f64 = 1.1;

type BackendResult = Result<(), DrawingErrorKind<Infallible>>;

pub struct TikzBackend<'a> {
    pub commands: &'a mut String,
    pub size: (u32, u32),
}

/// Blends it with the white background.
fn format_color(BackendColor { alpha, rgb: (red, green, blue) }: BackendColor) -> String {
    let [red, green, blue] = [red, green, blue].map(|level| (255.0 - alpha * f64::from(255 - level)).round());
    format!("color={{rgb,255:red,{red};green,{green};blue,{blue}}}")
}

fn format_path(points: impl IntoIterator<Item = BackendCoord>) -> String {
    Vec::from_iter(points.into_iter().map(|(x, y)| format!("({x},{y})"))).join("--")
}

impl TikzBackend<'_> {
    fn write_shape(&mut self, shape: &str, style: &impl BackendStyle, is_filled: bool) -> BackendResult {
        let (command, width) =
            (if is_filled { "fill" } else { "draw" }, PIXEL_SIZE * f64::from(style.stroke_width()));
        if style.color().alpha > 0.0 && !shape.is_empty() {
            let _ = writeln!(
                self.commands,
                r"\{command}[{},line width={width}pt] {shape};",
                format_color(style.color())
            );
        }
        Ok(())
    }
}

impl DrawingBackend for TikzBackend<'_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        self.size
    }

    fn ensure_prepared(&mut self) -> BackendResult {
        Ok(())
    }

    fn present(&mut self) -> BackendResult {
        let (width, height) = self.size;
        let start = format!(r"\begin{{tikzpicture}}[x={PIXEL_SIZE}pt,y=-{PIXEL_SIZE}pt,inner sep=0pt]");
        *self.commands = format!(
            "{start}\n\\useasboundingbox (0,0) rectangle ({width},{height});\n{}\\end{{tikzpicture}}",
            self.commands
        );
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, color: BackendColor) -> BackendResult {
        self.draw_rect((x, y), (x + 1, y + 1), &color, true)
    }

    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> BackendResult {
        self.draw_path([from, to], style)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
        is_filled: bool,
    ) -> BackendResult {
        self.write_shape(&format_path([from, to]).replace("--", " rectangle "), style, is_filled)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        points: I,
        style: &S,
    ) -> BackendResult {
        self.write_shape(&format_path(points), style, false)
    }

    fn draw_circle<S: BackendStyle>(
        &mut self,
        (x, y): BackendCoord,
        radius: u32,
        style: &S,
        is_filled: bool,
    ) -> BackendResult {
        self.write_shape(&format!("({x},{y}) circle[radius={radius}]"), style, is_filled)
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        points: I,
        style: &S,
    ) -> BackendResult {
        self.write_shape(&format_path(points), style, true)
    }

    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        (x, y): BackendCoord,
    ) -> BackendResult {
        let anchor = match (style.anchor().v_pos, style.anchor().h_pos) {
            (VPos::Top, HPos::Left) => "north west",
            (VPos::Top, HPos::Center) => "north",
            (VPos::Top, HPos::Right) => "north east",
            (VPos::Center, HPos::Left) => "mid west",
            (VPos::Center, HPos::Center) => "mid",
            (VPos::Center, HPos::Right) => "mid east",
            (VPos::Bottom, HPos::Left) => "south west",
            (VPos::Bottom, HPos::Center) => "south",
            (VPos::Bottom, HPos::Right) => "south east",
        };
        let angle = match style.transform() {
            FontTransform::None => 0,
            FontTransform::Rotate90 => -90,
            FontTransform::Rotate180 => 180,
            FontTransform::Rotate270 => 90,
        };
        let (size, color, text) =
            (PIXEL_SIZE * style.size() / LINE_HEIGHT_PER_EM, format_color(style.color()), escape_latex(text));
        let font = format!(r"\fontsize{{{size:.1}}}{{{size:.1}}}\selectfont");
        let _ = writeln!(
            self.commands,
            r"\node[anchor={anchor},rotate={angle},{color},font={font}] at ({x},{y}) {{{text}}};"
        );
        Ok(())
    }
}
