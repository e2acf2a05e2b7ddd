//! What the readers of all table formats share: the row callback and the size limit.

use serde_json::{Map, Value};

/// Receives a row's fields by heading, and returns the reason if they are invalid.
pub type RowVisitor<'a> = &'a mut dyn FnMut(Map<String, Value>) -> Result<(), String>;

pub fn check_unpacked_size(byte_count: f64, megabytes: u64) -> Result<(), String> {
    match byte_count > megabytes as f64 * 1e6 {
        true => Err(format!("unpacked, it is over the limit of {megabytes} MB")),
        false => Ok(()),
    }
}
