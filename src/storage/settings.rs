//! TOML parsing for profiles, studies and the config file.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

pub const MAX_MEGABYTES: u64 = 1;

/// Keys are case-insensitive, and an error quotes its line.
pub fn parse_toml(text: &str) -> Result<Table, String> {
    let table = text.parse::<Table>().map_err(|error| {
        let before = &text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))];
        let line_index = before.matches('\n').count();
        let line = text.lines().nth(line_index).unwrap_or_default().trim();
        format!(
            "line {} (`{line:.60}`): {}",
            line_index + 1,
            describe_syntax_error(line).unwrap_or(error.message())
        )
    })?;
    lowercase_keys(table)
}

/// Names common mistakes. The parser's own message only lists the tokens that it expected.
fn describe_syntax_error(line: &str) -> Option<&'static str> {
    let value = line.split_once('=').map(|(_, value)| value.split('#').next().unwrap_or(value).trim());
    let is_number =
        |value: &str| value.chars().all(|character| character.is_ascii_digit() || ",.".contains(character));
    match value {
        _ if line.contains('\r') => Some("its lines end in a carriage return alone; save it with LF or CRLF"),
        _ if line.contains('\u{A0}') => Some("it has a no-break space, which must be an ordinary one"),
        None if line.starts_with(['[', ']', '"'])
            || line.starts_with(|first: char| first.is_ascii_digit()) =>
        {
            None
        }
        None => Some("a line is `name = value`, a [heading], or a remark that starts with #"),
        Some(value) if value.starts_with(['“', '‘', '„']) => Some("use straight quotes"),
        Some(value) if value.starts_with('.') || (value.contains(',') && is_number(value)) => {
            Some("write a number as in 0.25 or 30000, with no comma")
        }
        Some(_) => None,
    }
}

pub fn deserialize_table<T: DeserializeOwned>(table: Table) -> Result<T, String> {
    table.try_into().map_err(|error| error.to_string().trim().replace('\n', " "))
}

fn lowercase_keys(table: Table) -> Result<Table, String> {
    let mut lowered = Table::new();
    for (key, value) in table {
        if lowered.insert(key.to_lowercase(), lowercase_nested_keys(value)?).is_some() {
            return Err(format!("{} is given twice", key.to_lowercase()));
        }
    }
    Ok(lowered)
}

fn lowercase_nested_keys(value: Value) -> Result<Value, String> {
    match value {
        Value::Table(table) => lowercase_keys(table).map(Value::Table),
        Value::Array(values) => {
            values.into_iter().map(lowercase_nested_keys).collect::<Result<_, _>>().map(Value::Array)
        }
        other => Ok(other),
    }
}

pub fn deserialize_one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let many = match Value::deserialize(deserializer)? {
        many @ Value::Array(_) => many,
        one => Value::Array(vec![one]),
    };
    many.try_into().map_err(serde::de::Error::custom)
}
