//! Number formatting for the screen and the exports, and parsing of typed numbers.

/// Rounds `value` to `digits` significant digits, but keeps all of its integer digits.
pub fn format_significant(value: f64, digits: usize) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.abs().to_string();
    }
    // The exponent after rounding, so that 9.996 counts as 10.0.
    let scientific = format!("{value:.*e}", digits - 1);
    match scientific.rsplit('e').next().and_then(|exponent| exponent.parse::<i32>().ok()) {
        Some(exponent @ -6..=9) => format!("{value:.*}", (digits as i32 - 1 - exponent).max(0) as usize),
        _ => scientific,
    }
}

/// Up to three significant digits in at most `width` columns, without a leading zero.
pub fn format_to_width(value: f64, width: usize) -> String {
    let shorten = |text: String| if text.starts_with("0.") { text[1..].to_owned() } else { text };
    let candidates = [3, 2, 1].into_iter().map(|digits| shorten(format_significant(value, digits)));
    let mut candidates = candidates
        .chain([format!("{value:.1e}"), format!("{value:.0e}")].into_iter().filter(|_| value.abs() >= 1.0));
    candidates
        .find(|candidate| candidate.len() <= width)
        .unwrap_or_else(|| if value.abs() < 1.0 { "≈0".into() } else { "…".into() })
}

/// A score as a fraction with its leading zero: three significant digits, or as many as fit in `width`.
pub fn format_score(score: impl Into<f64>, width: usize) -> String {
    let (score, max_decimals) = (score.into(), width.max(3) - 2);
    Some(format_significant(score, 3))
        .filter(|text| text.len() <= width)
        .unwrap_or_else(|| format!("{score:.max_decimals$}"))
}

/// As [`format_score`], but with an exponent where that shows more digits. A method that weights even
/// the smallest scores is decided by those.
pub fn format_small_score(score: f64, width: usize) -> String {
    let has_one_digit = score > 0.0 && score < 10f64.powi(3 - width as i32);
    if has_one_digit && width >= 6 {
        format!("{score:.*e}", (width - 5).min(2))
    } else {
        format_score(score, width)
    }
}

/// A setting: four significant digits at most, and no trailing zeros.
pub fn format_setting(value: f64) -> String {
    let text = format_significant(value, 4);
    if text.contains('.') && !text.contains('e') {
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        text
    }
}

/// The change from `before` to `after`, as "-42%" or, when it more than doubles, "×3.1".
pub fn format_change(before: f32, after: f32) -> String {
    match f64::from(after) / f64::from(before) {
        _ if before == after => "=".into(),
        _ if after == 0.0 => "-100%".into(),
        _ if before == 0.0 => "from 0".into(),
        ratio if ratio >= 2.0 => format!("×{}", format_to_width(ratio, 3)),
        // Rounding must not give -100% for a nonzero value.
        ratio if ratio < 0.01 => format!("{:+.1}%", 100.0 * (ratio.max(0.001) - 1.0)),
        ratio => format!("{:+.0}%", 100.0 * (ratio - 1.0)),
    }
}

/// Parses "0.02", "0,02", "2e-2", "2%" and "1,000,000". "30,000" could be thirty, so it is an error.
pub fn parse(input: &str) -> Result<f64, String> {
    let (text, divisor) =
        input.trim().strip_suffix('%').map_or((input.trim(), 1.0), |percent| (percent, 100.0));
    let text = text.replace(['_', ' '], "");
    let normalized = match text.split(',').collect::<Vec<_>>()[..] {
        [integer_part, fraction_part]
            if fraction_part.len() == 3 && !integer_part.trim_start_matches(['-', '0']).is_empty() =>
        {
            return Err(format!(
                "{text} is ambiguous; write {integer_part}{fraction_part} or {integer_part}.{fraction_part}"
            ));
        }
        [integer_part, fraction_part] if !text.contains('.') => format!("{integer_part}.{fraction_part}"),
        [_, ref groups @ ..]
            if groups.iter().all(|group| group.split('.').next().is_some_and(|digits| digits.len() == 3)) =>
        {
            text.replace(',', "")
        }
        _ => text.clone(),
    };
    normalized
        .parse()
        .map(|value: f64| value / divisor)
        .map_err(|_| format!("\"{}\" is not a number", input.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_keep_three_digits_if_they_fit() {
        assert_eq!(
            [0.000829, 0.0000168, 0.0127, 0.09996, 1.0].map(|score| format_score(score, 6)),
            ["0.0008", "0.0000", "0.0127", "0.100", "1.00"]
        );
        assert_eq!([0.000829, 0.00127].map(|score| format_small_score(score, 6)), ["8.3e-4", "0.0013"]);
        assert_eq!(
            [format_to_width(0.0829, 3), format_to_width(0.001, 3), format_to_width(2.5e7, 6)],
            [".08", "≈0", "2.5e7"]
        );
        assert_eq!([30000.0, 0.11, 0.0, 0.00012344].map(format_setting), ["30000", "0.11", "0", "0.0001234"]);
    }

    #[test]
    fn only_unambiguous_commas_are_parsed() {
        assert_eq!(
            [" 0,025", "1,5", "1,000,000", "3e4"].map(|text| parse(text).unwrap()),
            [0.025, 1.5, 1e6, 3e4]
        );
        assert!(parse("30,000").unwrap_err().contains("write 30000 or 30.000"));
        assert!(parse("1,2,3").is_err());
    }
}
