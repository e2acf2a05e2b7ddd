//! JSON as Python writes it.

use serde_json::Value;

const NON_FINITE_LITERALS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// Reads `NaN`, `Infinity` and `-Infinity` as null, which in a model's configuration means no limit.
pub fn parse_python_json(mut input: &[u8]) -> serde_json::Result<Value> {
    let (mut output, mut in_string, mut escaped) = (Vec::with_capacity(input.len()), false, false);
    while let Some((&byte, rest)) = input.split_first() {
        if !in_string
            && let Some(rest) = NON_FINITE_LITERALS.iter().find_map(|literal| input.strip_prefix(*literal))
        {
            output.extend(b"null");
            input = rest;
            continue;
        }
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        output.push(byte);
        input = rest;
    }
    serde_json::from_slice(&output)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn non_finite_literals_become_null_only_outside_strings() {
        let input = br#"{"NaN": [NaN, Infinity, -Infinity, -1], "a\\": NaN, "b": "\" Infinity"}"#;
        let expected = json!({"NaN": [null, null, null, -1], "a\\": null, "b": "\" Infinity"});
        assert_eq!(parse_python_json(input).unwrap(), expected);
        assert!(parse_python_json(b"[NaNa]").is_err());
    }
}
