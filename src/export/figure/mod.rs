//! Figures. Each is drawn once as SVG for pages, and once as TikZ for LaTeX.

pub mod chart;
pub mod heat_map;
mod tikz;

use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, DrawingBackend, IntoDrawingArea, SVGBackend, WHITE};
use serde::Serialize;

use self::tikz::TikzBackend;

pub type DrawResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub trait Drawable {
    /// In pixels. Text is about 15 pixels high.
    fn get_size(&self) -> (u32, u32);

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> DrawResult;
}

#[derive(Serialize)]
pub struct Figure {
    pub caption: String,
    /// The SVG's path relative to the document, if it is saved beside it.
    pub file: Option<String>,
    pub svg: String,
    #[serde(skip)]
    pub tikz: String,
    /// In pixels.
    pub width: u32,
}

impl Figure {
    pub fn new(caption: String, drawable: &impl Drawable) -> DrawResult<Self> {
        let (size, mut svg, mut tikz) = (drawable.get_size(), String::new(), String::new());
        draw_on_backend(drawable, SVGBackend::with_string(&mut svg, size))?;
        draw_on_backend(drawable, TikzBackend { commands: &mut tikz, size })?;
        Ok(Self { caption, file: None, svg, tikz, width: size.0 })
    }
}

fn draw_on_backend<B: DrawingBackend<ErrorType: 'static>>(
    drawable: &impl Drawable,
    backend: B,
) -> DrawResult {
    let area = backend.into_drawing_area();
    area.fill(&WHITE)?;
    drawable.draw(&area)?;
    Ok(area.present()?)
}
