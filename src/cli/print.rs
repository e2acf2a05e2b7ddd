//! Results go to standard output, and diagnostics to standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use crate::export::document::plain;
use crate::text::{escape_json, escape_text};

/// For both warnings and fatal errors.
pub fn print_warning(message: impl Display) {
    let _ = writeln!(io::stderr(), "steerscope: {}", escape_text(&message.to_string()));
}

pub fn print_line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", escape_text(&text.to_string()))
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", escape_json(&serde_json::to_string(value)?))?)
}

/// All other columns are right-aligned.
pub fn print_table(rows: &[Vec<String>], left_aligned_columns: &[usize]) -> io::Result<()> {
    print_line(plain::render_table(rows, left_aligned_columns))
}

/// `usize::MAX` if standard output is not a terminal.
pub fn get_terminal_width() -> usize {
    let size = io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
    size.map(|(columns, _)| columns.into()).filter(|&columns| columns > 0).unwrap_or(usize::MAX)
}
