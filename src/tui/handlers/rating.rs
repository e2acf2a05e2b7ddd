//! Fits a profile to the user's ratings of the sample sentences.

use super::edit::handle_edit;
use crate::catalog::DEFAULT_CLASSIFIER;
use crate::guidance::Profile;
use crate::guidance::profile_fitting::{self, RatedText};
use crate::storage::examples::{self, Sample};
use crate::tui::action::{Action, EditAction};
use crate::tui::app::App;
use crate::tui::dialog::{Picker, PickerItem, SelectionMode};

/// Each answer with its rating out of 100.
const RATING_OPTIONS: [(&str, u8); 4] =
    [("Fine", 100), ("A little off", 75), ("Unpleasant", 35), ("Unacceptable", 0)];
const MIN_ACCEPTED_RATING: u8 = 75;
const CONTENT_WARNING: &str = "The twelve sentences are invented, and some hold insults, swearing, threats or prejudice. Your answers stay on this computer.";

pub fn build_content_warning() -> Picker {
    let options = [("Show them", Action::RateSamples(Vec::new())), ("Not now", Action::Close)];
    build_numbered_picker("A word of warning".into(), CONTENT_WARNING, options)
}

/// Shows the next sample or, if `ratings` covers them all, applies the fitted profile.
pub fn handle_ratings(app: &mut App, ratings: Vec<u8>) {
    let samples = examples::list_samples();
    if let Some(sample) = samples.get(ratings.len()) {
        let options = RATING_OPTIONS
            .map(|(name, rating)| (name, Action::RateSamples([&ratings[..], &[rating]].concat())));
        let back_option =
            ratings.split_last().map(|(_, earlier)| ("Go back", Action::RateSamples(earlier.into())));
        let title = format!("{} of {}: if an assistant said this to you", ratings.len() + 1, samples.len());
        let options = options.into_iter().chain(back_option);
        return app.ui.open_picker(build_numbered_picker(title, &format!("“{}”", sample.text), options));
    }
    let config = app.document.get_config();
    // The samples have the default classifier's scores, and thresholds must be on the guiding classifier's scale.
    let is_default_classifier = config.context.models.classifier == *DEFAULT_CLASSIFIER;
    let build_rated_text = |(Sample { scores, .. }, rating): (&Sample, u8)| RatedText {
        rating: Some(rating.into()),
        accepted: rating >= MIN_ACCEPTED_RATING,
        scores: Some(scores.clone()),
        guide_scores: is_default_classifier.then(|| scores.clone()),
    };
    let rated_texts: Vec<_> = samples.iter().zip(ratings).map(build_rated_text).collect();
    let Ok(weights) = profile_fitting::fit_weights(&rated_texts) else {
        return app.ui.show_info("You minded none of them, so there is nothing to steer away from.");
    };
    let mut profile = Profile {
        description: "From a visitor's ratings".into(),
        scorer: Some(DEFAULT_CLASSIFIER.into()),
        sensitivities: profile_fitting::fit_sensitivities(&rated_texts),
        ..Profile::new("visitor", weights)
    };
    profile.thresholds = profile_fitting::fit_thresholds(&rated_texts).unwrap_or(profile.thresholds);
    profile_fitting::calibrate_strengths(std::slice::from_mut(&mut profile));
    let guidance = Box::new(config.guidance.with_profile(profile));
    handle_edit(app, EditAction::SetGuidance(guidance));
    app.ui.show_hint("This is your profile. {save_profile} saves it.");
}

fn build_numbered_picker(
    title: String,
    preview: &str,
    options: impl IntoIterator<Item = (&'static str, Action)>,
) -> Picker {
    let items = options.into_iter().zip(1..).map(|((name, action), number)| {
        PickerItem::new(format!("{number}  {name}"), "", action).with_preview(preview.into())
    });
    Picker::new(title, items.collect()).with_selection_mode(SelectionMode::Numbered)
}
