//! One row of a table. A field is looked up by its aliases, in order of preference.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::heading::{describe_missing_column, format_headings, normalize_heading};
use crate::guidance::check_range;
use crate::labels::{Label, PerLabel};
use crate::text::number;

#[derive(Clone, Copy)]
pub struct Record<'a>(pub(super) &'a Map<String, Value>);

impl<'a> Record<'a> {
    pub fn get_field(self, name: &str) -> Option<&'a Value> {
        self.0.get(name).or_else(|| {
            self.0.iter().find(|(key, _)| normalize_heading(key).eq(name.chars())).map(|(_, value)| value)
        })
    }

    /// Whether the field exists, even if it is blank.
    pub fn has_field(self, names: &[&str]) -> bool {
        names.iter().any(|name| self.get_field(name).is_some())
    }

    /// `None` if the field is missing or blank.
    pub fn get_text(self, names: &[&str]) -> Option<Cow<'a, str>> {
        convert_to_text(names.iter().find_map(|name| self.get_field(name))?)
    }

    /// Fails if there is no such field, but not if it is blank.
    pub fn require_text(self, names: &[&str]) -> Result<Option<Cow<'a, str>>, String> {
        match self.has_field(names) {
            true => Ok(self.get_text(names)),
            false => Err(describe_missing_column(names[0], names, &format_headings(self.0.keys()))),
        }
    }

    pub fn parse_number(self, names: &[&str], range: RangeInclusive<f64>) -> Result<Option<f64>, String> {
        self.get_text(names).map_or(Ok(None), |text| parse_bounded_number(&text, names[0], range))
    }

    pub fn parse_flag(self, names: &[&str]) -> Result<Option<bool>, String> {
        let parse_value = |text: Cow<str>| match text.trim().to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "x" | "1" | "1.0" => Ok(true),
            "false" | "f" | "no" | "n" | "0" | "0.0" => Ok(false),
            _ => Err(format!("{} is \"{text:.40}\", and must be true or false", names[0])),
        };
        self.get_text(names).map(parse_value).transpose()
    }

    /// Whether the field `name` equals `expected`: as a number, or else as text in any letter case.
    pub fn has_value(self, name: &str, expected: &str) -> bool {
        let heading: String = normalize_heading(name).collect();
        self.get_text(&[&heading]).is_some_and(|text| {
            let (actual, expected) = (text.trim().to_lowercase(), expected.trim().to_lowercase());
            actual == expected || actual.parse::<f64>().is_ok_and(|number| expected.parse() == Ok(number))
        })
    }

    /// Reads each label's score, under its key or its Detoxify alias.
    pub fn parse_scores(self) -> Result<PerLabel<Option<f32>>, String> {
        let mut scores = PerLabel::default();
        for (key, value) in self.0 {
            if let Some((label, text)) = Label::parse_detoxify(key).zip(convert_to_text(value)) {
                let score = parse_bounded_number(&text, key, 0.0..=1.0)?.map(|score| score as f32);
                if std::mem::replace(&mut scores[label], score).is_some() {
                    return Err(format!("two of its columns mean {}", label.get_key()));
                }
            }
        }
        Ok(scores)
    }

    /// A nested object.
    pub fn get_record(self, name: &str) -> Option<Self> {
        self.get_field(name)?.as_object().map(Self)
    }

    pub fn iter_records(self, name: &str) -> Option<impl Iterator<Item = Self>> {
        Some(self.get_field(name)?.as_array()?.iter().filter_map(Value::as_object).map(Self))
    }

    pub fn list_texts(self, name: &str) -> Option<Vec<String>> {
        Some(
            self.get_field(name)?
                .as_array()?
                .iter()
                .map(|text| convert_to_text(text).unwrap_or_default().into())
                .collect(),
        )
    }
}

fn convert_to_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => (!text.trim().is_empty()).then(|| text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

fn parse_bounded_number(text: &str, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, String> {
    let (minimum, maximum) = range.into_inner();
    if ["na", "n/a", "#n/a", "nan", "null", "none", "-"].contains(&text.trim().to_lowercase().as_str()) {
        return Ok(None);
    }
    let value = match text.trim().strip_suffix('%') {
        Some(percentage) => number::parse(percentage).map(|percentage| percentage * maximum / 100.0),
        None => number::parse(text),
    };
    let value = value.map_err(|reason| format!("{name}: {reason:.80}"))?;
    check_range(name, value, minimum, maximum).map(|()| Some(value)).map_err(|error| error.to_string())
}
