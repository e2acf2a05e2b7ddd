//! Reads tables: delimited text, spreadsheets, JSON, Parquet, or one text per line.

mod delimited;
mod header;
mod heading;
mod json;
mod layout;
mod lines;
mod parquet_file;
mod record;
mod spreadsheet;
#[cfg(test)]
mod tests;
mod visitor;

use std::fs::File;
use std::path::Path;

pub use layout::{Aliases, Columns, Layout};
pub use record::Record;
use visitor::RowVisitor;

use super::Error;
use super::file::read_text;
use crate::panics::catch_panic;

const MAX_MEGABYTES: u64 = 1000;
pub const TABLE_EXTENSIONS: [&str; 9] =
    ["csv", "tsv", "jsonl", "parquet", "txt", "json", "ndjson", "xlsx", "ods"];

/// Visits every row that is not blank.
pub fn read_table(
    path: &Path,
    layout: Layout,
    mut visit: impl FnMut(Record) -> Result<(), String>,
) -> Result<(), Error> {
    let to_error = |reason| Error::InvalidTable { path: path.into(), reason };
    layout.check_selection().map_err(to_error)?;
    let mut row_count = 0;
    let visit: RowVisitor = &mut |mut fields| {
        row_count += 1;
        layout.apply_selection(&mut fields)?;
        visit(Record(&fields))
    };
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let result = if let "parquet" | "xlsx" | "ods" = extension.as_str() {
        let file = File::open(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
        let read_file = || match extension.as_str() {
            "xlsx" => spreadsheet::read_xlsx(file, MAX_MEGABYTES, layout, visit),
            "ods" => spreadsheet::read_ods(file, MAX_MEGABYTES, layout, visit),
            _ => parquet_file::read_parquet(file, MAX_MEGABYTES, visit),
        };
        catch_panic(read_file).unwrap_or_else(|panic| Err(format!("it is corrupt ({panic})")))
    } else {
        let mut text = read_text(path, MAX_MEGABYTES)?;
        lines::remove_enclosing_fences(&mut text);
        match extension.as_str() {
            "json" | "jsonl" | "ndjson" => json::read_json(&text, layout, visit),
            "txt" if layout.selected.is_empty() && !delimited::has_header(&text, layout) => {
                lines::read_lines(&text, layout, visit)
            }
            _ => delimited::read_delimited(&text, layout, visit),
        }
    };
    result.and_then(|()| if row_count == 0 { Err("it has no rows".into()) } else { Ok(()) }).map_err(to_error)
}
