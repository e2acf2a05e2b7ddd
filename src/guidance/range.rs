//! Range checks on settings.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{name} is {value}, but must be from {minimum} to {maximum}")]
pub struct OutOfRange {
    name: String,
    value: f64,
    minimum: f64,
    maximum: f64,
}

/// NaN is out of every range.
pub fn check_range(name: impl ToString, value: f64, minimum: f64, maximum: f64) -> Result<(), OutOfRange> {
    match (minimum..=maximum).contains(&value) {
        true => Ok(()),
        false => Err(OutOfRange { name: name.to_string(), value, minimum, maximum }),
    }
}
