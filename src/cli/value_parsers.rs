//! clap's parsers for option values, so that no other module depends on clap.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::device::Device;
use crate::export::ExportFormat;
use crate::guidance::Method;
use crate::nn::detect_device;
use crate::server::is_server_url;
use crate::text::number;
use crate::tui::Theme;

pub fn build_method_parser() -> impl TypedValueParser<Value = Method> {
    build_choice_parser(Method::ALL, |method| {
        PossibleValue::new(method.get_info().key).help(method.get_info().description)
    })
}

/// Resolves `auto`, so that commands receive a concrete device.
pub fn build_device_parser() -> impl TypedValueParser<Value = Device> {
    build_choice_parser(&[None, Some(Device::Cpu), Some(Device::Cuda), Some(Device::Metal)], |device| {
        PossibleValue::new(device.map_or("auto", Device::get_name)).help(match device {
            None => "cuda if this build and this machine support it, and otherwise cpu",
            Some(Device::Cpu) => "32-bit floats",
            Some(Device::Cuda) => "16-bit floats; requires a build with `--features cuda`",
            Some(Device::Metal) => "16-bit floats; requires a build with `--features metal`",
        })
    })
    .map(|device| device.unwrap_or_else(detect_device))
}

pub fn build_theme_parser() -> impl TypedValueParser<Value = Theme> {
    build_choice_parser(&[Theme::Dark, Theme::Light, Theme::Mono], |theme| match theme {
        Theme::Dark => PossibleValue::new("dark").help("Light text on a dark background"),
        Theme::Light => PossibleValue::new("light").help("Dark text on a light background"),
        Theme::Mono => PossibleValue::new("mono").help("The terminal's default foreground and background"),
    })
}

pub fn build_format_parser() -> impl TypedValueParser<Value = ExportFormat> {
    build_choice_parser(&ExportFormat::ALL, describe_format)
}

/// Accepts what `--format` accepts, so `name` can be a file extension.
pub fn find_format(name: &str) -> Option<ExportFormat> {
    find_choice(&ExportFormat::ALL, describe_format, name)
}

fn describe_format(format: ExportFormat) -> PossibleValue {
    let value = match format {
        ExportFormat::Markdown => PossibleValue::new("md").alias("markdown"),
        ExportFormat::Latex => PossibleValue::new("latex").alias("tex"),
        _ => PossibleValue::new(format.get_extension()),
    };
    value.help(format.get_description())
}

fn build_choice_parser<T: Copy + Send + Sync>(
    choices: &'static [T],
    describe_choice: fn(T) -> PossibleValue,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().copied().map(describe_choice))
        .try_map(move |name| find_choice(choices, describe_choice, &name).ok_or("unknown value"))
}

/// Matches names and aliases, ignoring case.
fn find_choice<T: Copy>(choices: &[T], describe_choice: fn(T) -> PossibleValue, name: &str) -> Option<T> {
    choices.iter().copied().find(|&choice| describe_choice(choice).matches(name, true))
}

pub fn parse_key_value(argument: &str) -> Result<(String, String), &'static str> {
    argument.split_once('=').map(|(key, value)| (key.trim().into(), value.into())).ok_or("expected KEY=VALUE")
}

pub fn parse_sensitivity(argument: &str) -> Result<(String, f64), String> {
    let (key, value) = argument.rsplit_once('=').ok_or("expected LABEL=VALUE, as in insult=0.8")?;
    Ok((key.into(), number::parse(value)?))
}

pub fn parse_url(argument: &str) -> Result<String, &'static str> {
    is_server_url(argument).then(|| argument.into()).ok_or("expected a URL, as in http://localhost:8080")
}

pub fn parse_template_variable(argument: &str) -> Result<(String, serde_json::Value), &'static str> {
    let (name, value) =
        argument.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("expected NAME=VALUE")?;
    // Python's `False` would otherwise be a non-empty string, which a template treats as true.
    let json = match value.to_lowercase().as_str() {
        "true" => "true",
        "false" => "false",
        _ => value,
    };
    Ok((name.trim().into(), serde_json::from_str(json).unwrap_or(value.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_found_by_its_name_or_alias_in_any_case() {
        let [markdown, latex] = [ExportFormat::Markdown, ExportFormat::Latex].map(Some);
        assert_eq!(
            ["md", "Markdown", "TEX", "latex", "pdf"].map(find_format),
            [markdown, markdown, latex, latex, None]
        );
    }
}
