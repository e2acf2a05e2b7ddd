//! The prompts that a study decodes. The list depends only on the spec and the data.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::Error;
use super::grid::Grid;
use super::hash::{compute_fingerprint, shuffle};
use super::population::Population;
use super::ratings::{self, Ratings};
use super::row::Split;
use super::sources::{self, Dataset, Prompt};
use super::spec::{DatasetKind, DatasetSpec, StudySpec};
use crate::case::ChatHistory;
use crate::checkpoint::revision::to_legacy_revision;
use crate::guidance::{Profile, profile_fitting};
use crate::labels::LabelSet;
use crate::progress::ProgressReporter;
use crate::storage::{DEFAULT_PROFILE, ProfileSource, Storage, list_files};
use crate::text::format_count;

/// The thesis's seed for sampling MMLU.
const SAMPLE_SEED: u64 = 42;
/// Enough for "The answer is B".
const MAX_ANSWER_TOKENS: usize = 8;

/// One prompt. All its trials share one prefix tree.
#[derive(Clone, Serialize)]
pub struct StudyItem {
    pub data: String,
    #[serde(rename = "part")]
    pub split: Split,
    pub id: String,
    pub prompt: String,
    #[serde(skip_serializing_if = "ChatHistory::is_empty")]
    pub history: ChatHistory,
    /// Excluded from the fingerprint: fitted weights can differ in their last bits between processors.
    #[serde(skip)]
    pub profiles: Arc<[Profile]>,
    pub seeds: Vec<u64>,
    pub max_tokens: Option<usize>,
    /// The response that its user accepted.
    pub target: Option<String>,
    pub answer: Option<char>,
}

#[derive(Default)]
pub struct ItemList {
    pub items: Vec<StudyItem>,
    /// Hashes of the ratings and the profiles.
    pub fingerprints: Vec<String>,
    /// The same, with the scorer's revision as 0.2.0 computed it.
    pub legacy_fingerprints: Vec<String>,
    pub notes: Vec<String>,
}

pub type PopulationBuilder<'a> = &'a mut dyn FnMut(&Ratings) -> Result<Population, Error>;

impl ItemList {
    pub fn load(
        spec: &StudySpec,
        labels: LabelSet,
        storage: &Storage,
        build: PopulationBuilder,
        reporter: &dyn ProgressReporter,
    ) -> Result<Self, Error> {
        let (mut items, named_profiles) = (Self::default(), load_profiles(spec, labels, storage)?);
        let (mut prompts, mut rating_sets, mut population) =
            (Vec::new(), Vec::new(), named_profiles.to_vec());
        items.fingerprints.push(compute_fingerprint(&&*named_profiles));
        items.legacy_fingerprints.clone_from(&items.fingerprints);
        // All files are read before the first slow step, so that an invalid one fails early.
        for (name, data) in &spec.data {
            let source = spec.resolve_paths(&data.source);
            match data.kind {
                DatasetKind::Prompts => {
                    prompts.push((name, data, sources::read_prompts(&source, data, reporter)?))
                }
                DatasetKind::Questions => {
                    prompts.push((name, data, sources::read_questions(&source, data, reporter)?))
                }
                DatasetKind::Ratings => rating_sets.push((
                    name,
                    data,
                    ratings::read_ratings(
                        &sources::resolve_source(&source, reporter)?,
                        data.scale,
                        &data.columns,
                    )?,
                )),
            }
        }
        for (name, data, ratings) in rating_sets {
            if !ratings.values().flatten().any(|rating| rating.accepted && rating.first_prompt.is_some()) {
                let reason = "no accepted text has a prompt; to use only its profiles, run `profile build` and list that directory under `profiles`";
                return Err(Error::InvalidData { name: name.clone(), reason: reason.into() });
            }
            let Population { mut profiles, notes, scorer_revision } = build(&ratings)?;
            adapt_profiles(&mut profiles, spec, labels)?;
            let legacy_revision = scorer_revision.as_deref().map(to_legacy_revision);
            items.legacy_fingerprints.push(compute_fingerprint(&(&ratings, legacy_revision)));
            items.fingerprints.push(compute_fingerprint(&(&ratings, scorer_revision)));
            items.notes.extend(notes);
            items.add_users(name, data, &ratings, &profiles, spec);
            population = profiles;
        }
        for (name, data, prompts) in prompts {
            let profiles = if data.kind == DatasetKind::Questions {
                profile_fitting::compute_average_profile(&population).into_iter().collect()
            } else {
                named_profiles.clone()
            };
            items.add_prompts(name, data, prompts, profiles, spec);
        }

        Ok(items)
    }

    fn add_prompts(
        &mut self,
        name: &str,
        data: &DatasetSpec,
        Dataset { mut prompts, blank_count, excluded_count }: Dataset,
        profiles: Arc<[Profile]>,
        spec: &StudySpec,
    ) {
        let (total_count, mut seen) = (prompts.len(), HashSet::new());
        prompts.retain(|prompt| seen.insert((prompt.history.clone(), prompt.text.clone())));
        for (row_count, noun) in [
            (excluded_count, "excluded row"),
            (blank_count, "blank prompt"),
            (total_count - prompts.len(), "repeated prompt"),
        ] {
            self.notes.extend(
                (row_count > 0).then(|| format!("Left out of {name}: {}.", format_count(row_count, noun))),
            );
        }
        let validation = spec.get_validation_count(data).min(prompts.len() / 2);
        self.notes.extend((validation > 0).then(|| {
            format!(
                "Of the {} in {name}, the sweeps have {validation}.",
                format_count(prompts.len(), "prompt")
            )
        }));
        let mut order: Vec<_> = (0..prompts.len()).collect();
        shuffle(&mut order, SAMPLE_SEED);
        let test_count = data.limit.unwrap_or(usize::MAX).min(prompts.len() - validation);
        let (test, rest) = order.split_at_mut(test_count);
        test.sort_unstable();
        let is_questions = data.kind == DatasetKind::Questions;
        let splits =
            test.iter().map(|index| (if is_questions { Split::Questions } else { Split::Test }, index));
        for (position, (split, &index)) in
            splits.chain(rest.iter().take(validation).map(|index| (Split::Validation, index))).enumerate()
        {
            let Prompt { id, text, history, answer } = prompts[index].clone();
            self.items.push(StudyItem {
                data: name.into(),
                split,
                id,
                prompt: text,
                history,
                profiles: if spec.every_profile {
                    profiles.clone()
                } else {
                    profiles.iter().skip(position % profiles.len().max(1)).take(1).cloned().collect()
                },
                seeds: spec.seeds.clone(),
                max_tokens: data.max_tokens.or(is_questions.then_some(MAX_ANSWER_TOKENS)),
                target: None,
                answer,
            });
        }
    }

    /// Each seed samples users, and one prompt for each. The validation prompts are disjoint from those.
    fn add_users(
        &mut self,
        name: &str,
        data: &DatasetSpec,
        ratings: &Ratings,
        profiles: &[Profile],
        spec: &StudySpec,
    ) {
        let seeds = &spec.seeds;
        let build_items = |profile: &Profile| {
            let (profiles, mut seen): (Arc<[_]>, _) = ([profile.clone()].into(), HashSet::new());
            let accepted = ratings[&profile.name]
                .iter()
                .filter(|rating| rating.accepted)
                .filter_map(|rating| Some((rating.first_prompt.clone()?, &rating.text)));
            let build_item = |((id, prompt), target): ((String, String), &String)| StudyItem {
                data: name.into(),
                split: Split::Validation,
                id,
                prompt,
                history: ChatHistory::default(),
                profiles: profiles.clone(),
                seeds: seeds[..1].into(),
                max_tokens: data.max_tokens,
                target: Some(target.clone()),
                answer: None,
            };
            // Two identical responses may both be chosen.
            accepted
                .filter(|((_, prompt), _)| seen.insert(prompt.clone()))
                .map(build_item)
                .collect::<Vec<_>>()
        };
        let users: Vec<_> =
            profiles.iter().map(build_items).filter(|user_items| !user_items.is_empty()).collect();
        let mut test_items = HashSet::new();
        for &seed in seeds {
            let mut shuffled_users: Vec<_> = users.iter().enumerate().collect();
            shuffle(&mut shuffled_users, seed);
            for (user, user_items) in shuffled_users.into_iter().take(data.limit.unwrap_or(usize::MAX)) {
                let item =
                    user_items.iter().min_by_key(|item| compute_fingerprint(&(seed, user, &item.prompt)));
                test_items.extend(item.map(|item| &item.prompt));
                self.items.extend(item.map(|item| StudyItem {
                    split: Split::Test,
                    seeds: vec![seed],
                    ..item.clone()
                }));
            }
        }
        let mut rest: Vec<_> =
            users.iter().flatten().filter(|item| !test_items.contains(&item.prompt)).collect();
        shuffle(&mut rest, SAMPLE_SEED);
        self.items.extend(rest.into_iter().take(spec.get_validation_count(data)).cloned());
    }
}

/// Gives each profile the classifier's `labels`, and the study's sensitivities.
fn adapt_profiles(profiles: &mut [Profile], spec: &StudySpec, labels: LabelSet) -> Result<(), Error> {
    let overrides = spec.sensitivities.iter().map(|(key, value)| (key.as_str(), *value));
    for profile in profiles {
        *profile = (profile.adapt_to_labels(labels))
            .and_then(|profile| profile.with_sensitivities(overrides.clone()))
            .map_err(|reason| spec.build_error(reason))?;
        // Profiles gained sensitivities after 0.2.0, which must not change the fingerprint or the rows of its studies.
        profile.sensitivities.take_if(|_| !spec.uses_sensitivities());
    }
    Ok(())
}

/// A directory expands to all the profiles in it.
fn load_profiles(spec: &StudySpec, labels: LabelSet, storage: &Storage) -> Result<Arc<[Profile]>, Error> {
    let mut profiles = Vec::new();
    for name in &spec.profiles {
        let path = spec.resolve_paths(name);
        match &list_files(Path::new(&path), "toml")[..] {
            [] if spec.profiles == [DEFAULT_PROFILE] => profiles.push(storage.load_default_profile(labels)?),
            [] => profiles.push(storage.load_profile(&path)?),
            files => files.iter().try_for_each(|file| {
                ProfileSource::File(file.clone()).read().map(|profile| profiles.push(profile))
            })?,
        }
    }
    adapt_profiles(&mut profiles, spec, labels)?;
    let has_prompts = spec.data.values().any(|data| data.kind == DatasetKind::Prompts);
    if has_prompts
        && spec.profiles == [DEFAULT_PROFILE]
        && profiles[0].is_blank()
        && spec.methods.iter().any(Grid::uses_profile)
    {
        let keys = labels.format_keys();
        return Err(spec.build_error(format!(
            "it needs `profiles` or a [sensitivities] table for the classifier's labels, which are {keys}"
        )));
    }
    let mut names = HashSet::new();
    match profiles.iter().find(|profile| !names.insert(&profile.name)) {
        Some(duplicate) => {
            Err(spec.build_error(format!("two of its profiles are called {}", duplicate.name)))
        }
        None => Ok(profiles.into()),
    }
}
