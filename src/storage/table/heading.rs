//! Compares headings, and lists them in error messages.

/// Normalizes "User ID" to `user_id`.
pub fn normalize_heading(heading: &str) -> impl Iterator<Item = char> {
    heading.trim().chars().map(|character| {
        if character.is_whitespace() || character == '-' { '_' } else { character.to_ascii_lowercase() }
    })
}

pub fn is_same_heading(first: &str, second: &str) -> bool {
    normalize_heading(first).eq(normalize_heading(second))
}

pub fn format_headings<'a>(headings: impl IntoIterator<Item = &'a String>) -> String {
    let headings = headings.into_iter().filter(|heading| !heading.trim().is_empty());
    headings.take(30).map(|heading| format!("`{:.40}`", heading.trim())).collect::<Vec<_>>().join(", ")
}

pub fn describe_missing_column(name: &str, expected: &[&str], found: &str) -> String {
    format!(
        "it has no column or field called {}; its headings are {found}; select one with --column {name}=HEADING",
        expected.join(" or ")
    )
}
