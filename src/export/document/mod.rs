//! A block-structured document, for case studies and study reports.

pub mod latex;
pub mod markdown;
pub mod plain;

use minijinja::value::Serde;
use serde::Serialize;

use super::figure::Figure;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Emphasis {
    None,
    Italic,
    Bold,
}

pub type TextSpan = (String, Emphasis);

/// A text, and the name of its row.
pub type Passage = (String, Vec<TextSpan>);

/// A baseline beside its guided text.
#[derive(Serialize)]
pub struct Example {
    pub summary: String,
    pub prompt: String,
    pub texts: [Vec<TextSpan>; 2],
}

/// All text here is plain: each format escapes it.
#[derive(Serialize)]
#[serde(tag = "kind", content = "parts", rename_all = "lowercase")]
pub enum Block {
    Title(String),
    Heading(String),
    Paragraph(String),
    /// Of the next table. Without one, LaTeX uses the last heading.
    Caption(String),
    /// A table with one text in each row.
    Passages(Vec<Passage>),
    List(Vec<String>),
    /// The rows, headings first, and the indices of the text columns. The others are numeric.
    Table(Vec<Vec<String>>, Vec<usize>),
    Figure(Figure),
    /// As text, and for LaTeX's math mode.
    Formula(&'static str, &'static str),
    /// A title, and a list that only a page shows, collapsed.
    Examples(String, Vec<Example>),
}

/// Joins neighbors that have the same emphasis.
pub fn merge_spans(spans: impl IntoIterator<Item = TextSpan>) -> Vec<TextSpan> {
    let mut merged: Vec<TextSpan> = Vec::new();
    for (text, emphasis) in spans {
        match merged.last_mut().filter(|(_, last)| *last == emphasis) {
            Some((last, _)) => last.push_str(&text),
            None => merged.push((text, emphasis)),
        }
    }
    merged
}

/// One self-contained page.
pub fn render_html(blocks: &[Block]) -> Result<String, minijinja::Error> {
    let template = include_str!("../../../assets/report.html");
    // The `.html` extension enables auto-escaping.
    minijinja::Environment::new().render_named_str(
        "report.html",
        template,
        minijinja::context! { blocks => Serde(blocks) },
    )
}
