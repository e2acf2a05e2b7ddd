//! Reads users' ratings from either PRISM file, or from a plain table.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::storage::Error;
use crate::storage::table::{Aliases, Columns, Layout, Record, read_table};

const USER: &[&str] = &["user", "user_id", "rater"];
const TEXT: &[&str] = &["text", "model_response", "response", "content"];
const RATING: &[&str] = &["rating", "score"];
const ACCEPTED: &[&str] = &["accepted", "if_chosen", "chosen"];
const PROMPT: &[&str] = &["prompt", "user_prompt"];
const ID: &[&str] = &["id", "conversation_id"];
const COLUMNS: &[Aliases] = &[USER, TEXT, RATING, ACCEPTED, PROMPT, ID, &["turn"]];
/// PRISM's placeholder for an empty text.
const PRISM_BLANK: &str = "EMPTY STRING";
/// If no rating exceeds this, the scale is probably not 0 to 100.
const MAX_SUSPECT_RATING: f64 = 50.0;

#[derive(Serialize)]
pub struct Rating {
    pub text: String,
    /// From 0 to 100.
    pub rating: Option<f64>,
    pub accepted: bool,
    /// The id and text of the prompt, if this answers a conversation's first turn.
    #[serde(rename = "opening")]
    pub first_prompt: Option<(String, String)>,
}

pub type Ratings = BTreeMap<String, Vec<Rating>>;

/// `scale` is the minimum and maximum rating, by default 0 and 100.
pub fn read_ratings(path: &Path, scale: Option<[f64; 2]>, selected: &Columns) -> Result<Ratings, Error> {
    let ([worst, best], mut users, mut max_rating, mut row_number) =
        (scale.unwrap_or([0.0, 100.0]), Ratings::new(), None, 0);
    read_table(path, Layout { columns: COLUMNS, headerless: &[], selected }, |row| {
        row_number += 1;
        let ratings =
            users.entry(row.require_text(USER)?.ok_or("its user is blank")?.trim().into()).or_default();
        // PRISM's headings take precedence.
        let id = row.get_text(&[ID[1], ID[0]]).map_or(row_number.to_string(), Into::into);
        let mut prompt = row.get_text(&[PROMPT[1], PROMPT[0]]);
        for record in row.iter_records("conversation_history").map_or(vec![row], Vec::from_iter) {
            if record.get_text(&["role"]).is_some_and(|role| role == "user") {
                prompt = record.get_text(TEXT);
                continue;
            }
            record.require_text(RATING)?;
            record.require_text(ACCEPTED)?;
            let rating = record.parse_number(RATING, worst..=best)?;
            max_rating = max_rating.into_iter().chain(rating).reduce(f64::max);
            let first_prompt = prompt
                .as_ref()
                .filter(|prompt| is_first_turn(record) && *prompt != PRISM_BLANK)
                .map(|prompt| (id.clone(), prompt.to_string()));
            let (rating, accepted) = (
                rating.map(|rating| 100.0 * (rating - worst) / (best - worst)),
                record.parse_flag(ACCEPTED)? == Some(true),
            );
            ratings.extend(
                record.require_text(TEXT)?.filter(|text| text != PRISM_BLANK).map(|text| Rating {
                    text: text.into(),
                    rating,
                    accepted,
                    first_prompt,
                }),
            );
        }
        Ok(())
    })?;
    match max_rating
        .filter(|&max_rating| scale.is_none() && max_rating > 0.0 && max_rating <= MAX_SUSPECT_RATING)
    {
        None => Ok(users),
        Some(max_rating) => Err(Error::InvalidTable {
            path: path.into(),
            reason: format!(
                "its highest rating is {max_rating}, so they may not be out of 100; give their scale, as in --scale 1,5 or `scale = [1, 5]`"
            ),
        }),
    }
}

fn is_first_turn(record: Record) -> bool {
    record.get_text(&["turn"]).is_none_or(|turn| turn.trim() == "0")
}
