//! A document for the terminal.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::Block;
use crate::text::{escape_line, escape_text};

/// A table wider than `width` is split by columns, and each part repeats the first column.
pub fn render(blocks: &[Block], width: usize) -> String {
    let render_block = |block: &Block| {
        Some(match block {
            Block::Title(text) | Block::Heading(text) => format!("{text}\n{}", "─".repeat(text.width())),
            Block::Paragraph(text) | Block::Caption(text) => textwrap::fill(text, width),
            Block::Formula(text, _) => format!("    {text}"),
            Block::List(items) => format!("- {}", items.join("\n- ")),
            Block::Table(rows, text_columns) => render_split_table(rows, text_columns, width),
            Block::Figure(_) | Block::Passages(_) | Block::Examples(..) => return None,
        })
    };
    escape_text(&blocks.iter().filter_map(render_block).collect::<Vec<_>>().join("\n\n")).into()
}

fn render_split_table(rows: &[Vec<String>], text_columns: &[usize], width: usize) -> String {
    let render_part = |columns: Range<usize>| {
        let selected_columns: Vec<_> = [0].into_iter().chain(columns).collect();
        let rows = rows
            .iter()
            .map(|row| selected_columns.iter().filter_map(|&column| row.get(column).cloned()).collect());
        render_table(
            &rows.collect::<Vec<_>>(),
            &Vec::from_iter(
                (0..selected_columns.len()).filter(|&index| text_columns.contains(&selected_columns[index])),
            ),
        )
    };
    let (mut parts, mut first, column_count) = (Vec::new(), 1, rows[0].len());
    while first < column_count {
        let fits = |end: &usize| render_part(first..*end).lines().all(|line| line.width() <= width);
        let end = (first + 1..=column_count).rev().find(fits).unwrap_or(first + 1);
        parts.push(render_part(first..end));
        first = end;
    }
    parts.join("\n\n")
}

/// `text_columns` are left-aligned, and the others right-aligned.
pub fn render_table(rows: &[Vec<String>], text_columns: &[usize]) -> String {
    let compute_column_width = |column: usize| {
        rows.iter().filter_map(|row| Some(escape_line(row.get(column)?).width())).max().unwrap_or(0)
    };
    let widths: Vec<_> =
        (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(compute_column_width).collect();
    let format_cell = |(column, text): (usize, &String)| {
        let text = escape_line(text);
        let padding = " ".repeat(widths[column] - text.width());
        if text_columns.contains(&column) { format!("{text}{padding}") } else { padding + &text }
    };
    let format_row = |row: &Vec<String>| {
        row.iter().enumerate().map(format_cell).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(format_row).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_table_is_split_between_columns() {
        let rows =
            [["", "one", "two", "three"], ["M1", "1", "2", "3"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(
            render(&[Block::Table(rows.into(), vec![0])], 12),
            "    one  two\nM1    1    2\n\n    three\nM1      3"
        );
    }
}
