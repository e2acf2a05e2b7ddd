//! Fits a profile to each user's ratings, and calibrates them to a common scale.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::ratings::Ratings;
use super::{Error, score_cache};
use crate::classifier::judge::Judge;
use crate::guidance::profile_fitting::{self, ProfileFitError, RatedText};
use crate::guidance::{GuidanceConfig, Method, Parameter, Profile};
use crate::progress::ProgressReporter;
use crate::storage::{ProfileSource, Storage, create_private_directory, list_files, write_private};
use crate::text::number::format_setting;
use crate::text::{format_count, redact_model_path};

const DESCRIPTION_PREFIX: &str = "Built from ";

pub struct Population {
    /// Each is named after its user.
    pub profiles: Vec<Profile>,
    /// The counts of excluded users, and the calibrated strengths.
    pub notes: Vec<String>,
    pub scorer_revision: Option<String>,
}

impl Population {
    /// Thresholds use `guide`'s scores. Weights use `scorer`'s if it is given, otherwise `guide`'s.
    pub fn build(
        ratings: &Ratings,
        guide: &mut Judge,
        mut scorer: Option<&mut Judge>,
        storage: &Storage,
        reporter: &dyn ProgressReporter,
    ) -> Result<Self, Error> {
        let scorer_revision =
            scorer.as_mut().map(|scorer| scorer.get_revision(reporter)).transpose()?.flatten();
        let iter_ratings = || ratings.values().flatten();
        let iter_guide_ratings = || iter_ratings().filter(|rating| rating.accepted || scorer.is_none());
        let texts: Vec<_> = iter_guide_ratings().map(|rating| rating.text.as_str()).collect();
        let mut guide_scores_iter =
            score_cache::score_with_cache(guide, &texts, storage, reporter)?.into_iter();
        let name = scorer.as_ref().map_or(&guide.config.name, |scorer| &scorer.config.name).clone();
        let texts: Vec<_> = iter_ratings().map(|rating| rating.text.as_str()).collect();
        let mut scorer_scores_iter = scorer
            .map(|scorer| {
                score_cache::score_with_cache(scorer, &texts, storage, reporter).map(Vec::into_iter)
            })
            .transpose()?;

        let (mut profiles, mut thresholds, mut fit_errors, mut unscored_count) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for (user, ratings) in ratings {
            let rated_texts = ratings.iter().map(|rating| {
                let guide_scores = (rating.accepted || scorer_scores_iter.is_none())
                    .then(|| guide_scores_iter.next().flatten())
                    .flatten();
                let scores = scorer_scores_iter
                    .as_mut()
                    .map_or_else(|| guide_scores.clone(), |scores| scores.next().flatten());
                unscored_count += usize::from(scores.is_none());
                RatedText { rating: rating.rating, accepted: rating.accepted, scores, guide_scores }
            });
            let rated_texts: Vec<_> = rated_texts.collect();
            match profile_fitting::fit_weights(&rated_texts) {
                Err(error) => fit_errors.push(error),
                Ok(weights) => {
                    let description = format!(
                        "{DESCRIPTION_PREFIX}{}",
                        format_count(
                            ratings.iter().filter(|rating| rating.rating.is_some()).count(),
                            "rating"
                        )
                    );
                    profiles.push(Profile {
                        description,
                        sensitivities: profile_fitting::fit_sensitivities(&rated_texts),
                        scorer: Some(redact_model_path(&name).into()),
                        ..Profile::new(user, weights)
                    });
                    thresholds.push(profile_fitting::fit_thresholds(&rated_texts));
                }
            }
        }
        let median_thresholds =
            profile_fitting::compute_medians(&thresholds.iter().flatten().cloned().collect::<Vec<_>>());
        for (profile, user_thresholds) in profiles.iter_mut().zip(&thresholds) {
            user_thresholds
                .as_ref()
                .or(median_thresholds.as_ref())
                .into_iter()
                .for_each(|thresholds| profile.thresholds.clone_from(thresholds));
        }
        let median_weight = profile_fitting::calibrate_strengths(&mut profiles);

        let count_errors = |expected| fit_errors.iter().filter(|&&error| error == expected).count();
        let mut notes = vec![format!(
            "{} of {} have a profile. Left out: {} with fewer than two ratings, and {} who disliked nothing. {} accepted nothing, and have the others' median thresholds.",
            profiles.len(),
            format_count(ratings.len(), "user"),
            count_errors(ProfileFitError::TooFewRatings),
            count_errors(ProfileFitError::NothingDisliked),
            thresholds.iter().filter(|user_thresholds| user_thresholds.is_none()).count(),
        )];
        let unrated_count = iter_ratings().filter(|rating| rating.rating.is_none()).count();
        notes.extend((unrated_count > 0).then(|| {
            format!("{} had no rating, and no part in the weights.", format_count(unrated_count, "text"))
        }));
        let case_duplicate_count =
            ratings.len() - ratings.keys().map(|user| user.to_lowercase()).collect::<HashSet<_>>().len();
        notes.extend((case_duplicate_count > 0).then(|| {
            format!("Names that differ only in letter case are different users, and there are {case_duplicate_count}.")
        }));
        notes.extend((unscored_count > 0).then(|| {
            format!("{} could not be scored, and had no part.", format_count(unscored_count, "text"))
        }));
        notes.extend(profiles.first().map(|first| {
            let format_value = |method, parameter| {
                format_setting(GuidanceConfig::new(method, first.clone()).get_value(parameter))
            };
            let strengths = [Method::M1, Method::M2, Method::M3]
                .map(|method| format_value(method, Parameter::Strength))
                .join(", ");
            format!(
                "Their median mean weight is {}, so M1 to M3 have strengths {strengths}, and the gate is {}.",
                format_setting(median_weight),
                format_value(Method::M2, Parameter::Gate)
            )
        }));
        Ok(Self { profiles, notes, scorer_revision })
    }

    /// Writes nothing if that would change a file, unless `replace` is set. That also deletes the
    /// profiles of earlier builds.
    pub fn save(&self, directory: &Path, replace: bool) -> Result<(), Error> {
        let (mut used_stems, mut files) = (HashSet::new(), BTreeMap::new());
        for profile in &self.profiles {
            let stem = get_file_stem(&profile.name);
            let mut stems =
                (1..).map(|suffix| if suffix == 1 { stem.clone() } else { format!("{stem}-{suffix}") });
            let path = directory.join(format!(
                "{}.toml",
                stems.find(|stem| used_stems.insert(stem.to_lowercase())).unwrap_or_default()
            ));
            let text = toml::to_string(profile)
                .map_err(|error| Error::InvalidResults { path: path.clone(), reason: error.to_string() })?;
            if !replace && std::fs::read(&path).is_ok_and(|existing| existing != text.as_bytes()) {
                let reason = "exists and differs; choose another --out, or add --replace".into();
                return Err(Error::InvalidResults { path, reason });
            }
            files.insert(path, text);
        }
        create_private_directory(directory)?;
        // Deleted first: on a case-insensitive file system, a stale path may name a new file.
        for path in list_files(directory, "toml") {
            if replace && !files.contains_key(&path) && is_built_profile(&path) {
                std::fs::remove_file(&path).map_err(|cause| crate::storage::Error::Write { path, cause })?;
            }
        }
        Ok(files.iter().try_for_each(|(path, text)| write_private(path, text.as_bytes()))?)
    }
}

fn get_file_stem(user: &str) -> String {
    user.chars()
        .take(60)
        .map(|character| if character.is_alphanumeric() || character == '-' { character } else { '_' })
        .collect()
}

/// Whether `Population::save` wrote this file. A copy under another file name is the user's own.
fn is_built_profile(path: &Path) -> bool {
    let source = ProfileSource::File(path.into());
    source.read().is_ok_and(|profile| {
        let has_built_name =
            source.get_name().strip_prefix(&get_file_stem(&profile.name)).is_some_and(|suffix| {
                suffix.is_empty()
                    || suffix.strip_prefix('-').is_some_and(|number| number.parse::<usize>().is_ok())
            });
        let rating_count = profile.description.split(' ').find_map(|word| word.parse().ok()).unwrap_or(0);
        has_built_name
            && profile.scorer.is_some()
            && profile.description == format!("{DESCRIPTION_PREFIX}{}", format_count(rating_count, "rating"))
    })
}
