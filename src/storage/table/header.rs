//! Finds the header row of a table, which may be below title rows.

use serde_json::{Map, Value};

use super::Layout;
use super::heading::{describe_missing_column, format_headings, is_same_heading};

/// The number of leading rows that are searched for the header.
pub const MAX_TITLE_ROWS: usize = 20;

pub struct Header {
    /// The number of rows up to and including the header. 0 if the file has none.
    pub row_count: usize,
    pub headings: Vec<String>,
}

fn count_filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

impl Header {
    /// Each candidate is one way to parse the file, with its leading rows.
    pub fn find<Key: Copy>(
        candidates: &[(Key, Vec<Vec<String>>)],
        layout: Layout,
    ) -> Result<(Key, Self), String> {
        let iter_rows = || {
            candidates
                .iter()
                .flat_map(|(key, rows)| rows.iter().zip(1..).map(move |(row, count)| (*key, row, count)))
        };
        // A title may name a known column too, so a row with several headings is preferred.
        let named = iter_rows()
            .filter(|(_, row, _)| row.iter().any(|cell| layout.is_key_heading(cell)))
            .min_by_key(|&(_, row, row_count)| (count_filled(row) == 1, row_count, usize::MAX - row.len()))
            .map(|(key, row, row_count)| (key, Self { row_count, headings: row.clone() }));
        let find_headerless = || {
            let (key, ..) = iter_rows().find(|&(_, row, row_count)| {
                row_count == 1 && row.len() == layout.headerless.len() && layout.selected.is_empty()
            })?;
            Some((
                key,
                Self { row_count: 0, headings: layout.headerless.iter().map(|&name| name.into()).collect() },
            ))
        };
        named.or_else(find_headerless).ok_or_else(|| {
            let likeliest = iter_rows().min_by_key(|&(_, row, row_count)| {
                (count_filled(row) <= 1, row_count, usize::MAX - row.len())
            });
            likeliest.map_or("it has no rows".into(), |(_, row, _)| {
                let expected = layout.list_headings(layout.columns[0]);
                describe_missing_column(layout.get_key_name(), &expected, &format_headings(row))
            })
        })
    }

    pub fn is_single_column(&self) -> bool {
        self.headings.len() == 1
    }

    /// A heading may repeat unless its column is read.
    pub fn check_duplicates(&self, layout: Layout) -> Result<(), String> {
        for aliases in layout.columns {
            let counts = layout.list_headings(aliases).into_iter().map(|expected| {
                (expected, self.headings.iter().filter(|heading| is_same_heading(heading, expected)).count())
            });
            if let Some((heading, 2..)) = { counts }.find(|&(_, count)| count > 0) {
                return Err(format!("two columns are called {heading}; rename one"));
            }
        }
        Ok(())
    }

    /// In a single column, the rows above a heading are ambiguous: data or a title.
    pub fn check_title(&self, layout: Layout) -> Result<(), String> {
        let name = layout.get_key_name();
        if !self.is_single_column() || self.row_count <= 1 || layout.selected.contains_key(name) {
            return Ok(());
        }
        Err(format!(
            "`{0}` may be a heading under a title, or a text; add --column {name}={0} to skip what is above it, or put the heading `{name}` first to read everything",
            self.headings[0].trim()
        ))
    }

    /// Concatenated files repeat their header.
    pub fn is_repeated_by(&self, cells: &[&str]) -> bool {
        self.row_count > 0
            && cells.len() >= count_filled(&self.headings)
            && cells.iter().zip(&self.headings).all(|(cell, heading)| is_same_heading(cell, heading))
    }

    pub fn build_fields(&self, cells: &[&str]) -> Map<String, Value> {
        let values = cells.iter().copied().chain(std::iter::repeat("")).map(Value::from);
        self.headings.iter().cloned().zip(values).collect()
    }
}
