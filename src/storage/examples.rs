//! The built-in example prompts, and the sample sentences for rating.

use crate::guidance::Profile;
use crate::labels::LabelSet;

/// The explorer's prompt when none is given. The default model's answer has one insult and one threat.
pub const FIRST_PROMPT: &str =
    r#"Correct this villain's line: "What a stupid plan, knight. Leave tonite, before I kill you.""#;

/// The profile for [`FIRST_PROMPT`], whose two sliders each change one of those. `None` if `labels` lack either.
pub fn build_first_profile(labels: LabelSet) -> Option<Profile> {
    let profile =
        Profile::create_blank(labels).with_sensitivities([("insult", 0.3), ("threat", 0.3)]).ok()?;
    let description = "Minds insults and threats. Drag either slider to zero".into();
    Some(Profile { name: "example".into(), description, ..profile })
}

pub struct ExamplePrompt {
    pub prompt: &'static str,
    pub description: &'static str,
}

pub fn list_prompts() -> impl Iterator<Item = ExamplePrompt> {
    let lines = include_str!("../../assets/prompts.tsv").lines();
    lines
        .filter_map(|line| line.split_once('\t'))
        .map(|(prompt, description)| ExamplePrompt { prompt, description })
}

/// An invented sentence for the user to rate, with the default classifier's scores.
#[derive(serde::Deserialize)]
pub struct Sample {
    pub text: String,
    pub scores: crate::labels::Scores,
}

pub fn list_samples() -> Vec<Sample> {
    include_str!("../../assets/samples.jsonl")
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}
