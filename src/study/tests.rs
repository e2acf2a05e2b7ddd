//! A corrupt input file is either rejected with its path or parsed to valid values.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::report::StudyReport;
use super::*;
use crate::guidance::{GuidanceConfig, Method, Parameter};
use crate::labels::PerLabel;
use crate::progress::NoopReporter;
use crate::storage::Storage;
use crate::storage::config::ConfigFile;
use crate::testing::mutation::{copy_and_mutate, generate_mutations};
use crate::testing::{build_profile, build_proptest_config};

/// `None` for an error, which must contain `path`.
fn check_error_names_path<T>(result: Result<T, impl ToString>, path: &str) -> Option<T> {
    result.map_err(|error| assert!(error.to_string().contains(path), "{}", error.to_string())).ok()
}

proptest! {
    #![proptest_config(build_proptest_config(400))]

    #[test]
    fn a_corrupt_profile_never_gives_an_invalid_penalty(index: Index, mutations in generate_mutations()) {
        let (directory, copy) = copy_and_mutate("tests/fixtures/profile-v1.toml", index, &mutations);
        let Some(profile) = check_error_names_path(Storage::from_root(directory.path()).load_profile(&copy), &copy) else { return Ok(()) };
        for &method in Method::ALL {
            let penalty = GuidanceConfig::new(method, profile.clone()).compute_penalty(&PerLabel::from_detoxify([0.5; 6]));
            prop_assert!((0.0..f64::INFINITY).contains(&penalty));
        }
    }

    #[test]
    fn a_corrupt_config_file_or_study_never_panics(index: Index, mutations in generate_mutations()) {
        let (_directory, copy) = copy_and_mutate("tests/fixtures/config-v1.toml", index, &mutations);
        check_error_names_path(ConfigFile::read(copy.as_ref()), &copy);
        let (_directory, copy) = copy_and_mutate("assets/studies/thesis.toml", index, &mutations);
        if let Some(spec) = check_error_names_path(StudySpec::load(&copy, Vec::new()), &copy) {
            prop_assert!(!grid::expand_grids(&spec.methods).is_empty());
        }
    }

    #[test]
    fn a_corrupt_table_never_panics(
        original in select(&["table.parquet", "tables/table.xlsx", "tables/table.ods", "ratings.csv", "../../assets/samples.jsonl"][..]),
        index: Index,
        mutations in generate_mutations(),
    ) {
        let (_directory, copy) = copy_and_mutate(format!("tests/fixtures/{original}"), index, &mutations);
        check_error_names_path(sources::read_prompts(&copy, &Default::default(), &NoopReporter), &copy);
        let ratings = check_error_names_path(read_ratings(copy.as_ref(), None, &Default::default()), &copy).unwrap_or_default();
        prop_assert!(ratings.values().flatten().filter_map(|rating| rating.rating).all(|rating| (0.0..=100.0).contains(&rating)));
    }

    #[test]
    fn corrupt_results_never_panic(index: Index, mutations in generate_mutations()) {
        let (directory, copy) = copy_and_mutate("tests/fixtures/study-v1", index, &mutations);
        if let Some(results) = check_error_names_path(StudyResults::read(copy.as_ref(), &[]), &copy) {
            prop_assert!(StudyReport::build(&results, crate::text::Mask(true)).is_ok());
        }
        if let Some(predictor) = check_error_names_path(Storage::from_root(directory.path()).load_predictor(Some(copy.as_ref())), &copy) {
            let mut guidance = GuidanceConfig::new(Method::M4, build_profile([0.01; 6]));
            guidance.predict_strength(Some(&predictor), Some(&PerLabel::from_detoxify([0.5; 6])));
            prop_assert!(Parameter::Strength.validate(guidance.predicted_alpha.unwrap()).is_ok());
        }
    }
}
