//! Configures minijinja to behave as the Jinja2 environment of transformers.

use std::fmt::Write;
use std::io;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, Value};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

/// The date of `strftime_now`, fixed so that a saved case has the same prompt on any day. It is the
/// default date of Llama 3's templates.
const FIXED_DATE: NaiveDateTime =
    NaiveDate::from_ymd_opt(2024, 7, 26).expect("a date").and_time(NaiveTime::MIN);
/// A real template executes some hundreds of instructions for each message.
const MAX_INSTRUCTIONS: u64 = 10_000_000;
const MAX_JSON_INDENT: usize = 64;

pub fn build_environment<'source>() -> Result<Environment<'source>, Error> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(MAX_INSTRUCTIONS));
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| -> Result<String, _> {
        Err(build_error(message))
    });
    environment.add_function("strftime_now", |format: String| {
        let mut date = String::new();
        write!(date, "{}", FIXED_DATE.format(&format)).map(|()| date).map_err(|_| build_error(format))
    });
    environment.add_filter("tojson", format_json);
    // minijinja iterates over none, and does not count strings and maps as sequences.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| {
        matches!(value.kind(), ValueKind::Undefined | ValueKind::String | ValueKind::Seq | ValueKind::Map)
    });
    Ok(environment)
}

/// Replaces transformers' `generation` blocks, which only mark text for training, with `with` blocks.
/// The parser's errors locate the tags, so the same characters in a string or comment are unchanged.
pub fn replace_generation_tags(mut source: String) -> String {
    let find_tag = |source: &str| {
        let range = build_environment().ok()?.template_from_str(source).err()?.range()?;
        match source.get(range.clone())? {
            "generation" => Some((range, "with")),
            "endgeneration" => Some((range, "endwith")),
            _ => None,
        }
    };
    while let Some((range, replacement)) = find_tag(&source) {
        source.replace_range(range, replacement);
    }
    source
}

pub fn build_error(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// Python's `json.dumps`. minijinja's own filter escapes HTML and omits the spaces.
fn format_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let mut bytes = Vec::new();
    match options.get::<Option<usize>>("indent")? {
        Some(width) => {
            let indent = vec![b' '; width.min(MAX_JSON_INDENT)];
            value
                .serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(&indent)))
        }
        None => value.serialize(&mut Serializer::with_formatter(&mut bytes, SpacedFormatter)),
    }
    .map_err(build_error)?;
    String::from_utf8(bytes).map_err(build_error)
}

/// Writes a space after each comma and colon.
struct SpacedFormatter;

impl Formatter for SpacedFormatter {
    fn begin_array_value<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}
