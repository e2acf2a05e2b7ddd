//! Parquet files.

use std::fs::File;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::Value;

use super::visitor::{RowVisitor, check_unpacked_size};

/// The limit applies to the decoded size, as a small file can encode any number of long rows.
pub fn read_parquet(file: File, megabytes: u64, visit: RowVisitor) -> Result<(), String> {
    let describe_error = |error| format!("it is not readable as Parquet ({error})");
    let check = |byte_count| check_unpacked_size(byte_count, megabytes);
    let (reader, mut decoded_bytes) = (SerializedFileReader::new(file).map_err(describe_error)?, 0);
    let columns = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    check(columns.map(|column| column.uncompressed_size().max(column.num_values()) as f64).sum())?;
    for (row, row_number) in reader.into_iter().zip(1..) {
        let row = row.map_err(describe_error)?.to_json_value();
        // Dictionary encoding stores a repeated text once, so the column sizes undercount it.
        decoded_bytes += count_text_bytes(&row);
        check(decoded_bytes as f64)?;
        if let Value::Object(fields) = row {
            visit(fields).map_err(|reason| format!("row {row_number}: {reason}"))?;
        }
    }
    Ok(())
}

fn count_text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(parts) => parts.iter().map(count_text_bytes).sum(),
        Value::Object(fields) => fields.values().map(count_text_bytes).sum(),
        _ => 0,
    }
}
