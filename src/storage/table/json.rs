//! JSON and JSON Lines.

use serde_json::{Map, Value};

use super::Layout;
use super::visitor::RowVisitor;

/// Reads a JSON array of rows, or JSON Lines.
pub fn read_json(text: &str, layout: Layout, visit: RowVisitor) -> Result<(), String> {
    let mut row_number = 0;
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        let rows = match value.map_err(|error| format!("it is not JSON: {error}"))? {
            Value::Array(rows) => rows,
            row => vec![row],
        };
        for row in rows {
            row_number += 1;
            visit_value(row, layout, visit).map_err(|reason| format!("row {row_number}: {reason}"))?;
        }
    }
    Ok(())
}

fn visit_value(row: Value, layout: Layout, visit: RowVisitor) -> Result<(), String> {
    match row {
        Value::Object(fields) => visit(fields),
        text @ Value::String(_) => visit(Map::from_iter([(layout.get_key_name().into(), text)])),
        _ => Err("it is neither an object nor a text".into()),
    }
}
