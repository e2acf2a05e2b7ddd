//! The file formats of an export.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExportFormat {
    Html,
    Markdown,
    Latex,
    Csv,
    Svg,
}

impl ExportFormat {
    pub const ALL: [Self; 5] = [Self::Html, Self::Markdown, Self::Latex, Self::Csv, Self::Svg];

    pub fn get_extension(self) -> &'static str {
        ["html", "md", "tex", "csv", "svg"][self as usize]
    }

    pub fn get_description(self) -> &'static str {
        match self {
            Self::Html => "One self-contained page",
            Self::Markdown => "A Markdown document",
            Self::Latex => "LaTeX floats that fit a paper's column",
            Self::Csv => "The numbers, at full precision",
            Self::Svg => "A screenshot of the explorer",
        }
    }
}
