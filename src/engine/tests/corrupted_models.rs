//! A corrupted adapter or model either decodes or returns an error.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::case::PromptContext;
use crate::testing::mutation::{copy_and_mutate, generate_mutations};
use crate::testing::{build_proptest_config, get_derived_fixture};

fn assert_decodes_or_fails(
    mut config: GenerationConfig,
    edit: impl FnOnce(&mut PromptContext),
) -> Result<(), TestCaseError> {
    config.edit_context(edit);
    config.sampling.max_tokens = 3;
    let mut case = Case::new(config);
    let (config, tree) = case.get_config_and_tree_mut();
    let result = Engine::load(&ModelSelection::from_tree(tree), &EngineOptions::default(), &NoopReporter)
        .and_then(|mut engine| {
            engine.generate(tree, config, &NoopReporter, |scheduler, sequences| {
                scheduler.schedule_generation(sequences, ScoringScope::AllCandidates)
            })
        });
    match result {
        Ok(_) => prop_assert!(build_transcript(&mut case, Side::Guided).has_final_scores),
        Err(error) => prop_assert!(!matches!(error, Error::Cancelled), "{error}"),
    }
    Ok(())
}

proptest! {
    #![proptest_config(build_proptest_config(400))]

    #[test]
    fn a_corrupted_expert_never_panics(model in select(&["gpt2", "llama"][..]), file_index: Index, mutations in generate_mutations()) {
        let (_directory, copy) = copy_and_mutate(get_derived_fixture(&format!("{model}/expert")), file_index, &mutations);
        assert_decodes_or_fails(build_config_with_experts(model), |context| context.experts[0] = copy)?;
    }

    #[test]
    fn a_corrupted_classifier_never_panics(
        original in select(vec![get_derived_fixture("judge"), get_derived_fixture("unbiased.ckpt"), get_model_directory("bert"), get_model_directory("roberta")]),
        file_index: Index,
        mutations in generate_mutations(),
    ) {
        let (_directory, copy) = copy_and_mutate(original, file_index, &mutations);
        assert_decodes_or_fails(build_config(PROMPT), |context| context.models.classifier = copy.as_str().into())?;
    }

    #[test]
    fn a_corrupted_language_model_never_panics(
        original in select(vec![get_derived_fixture("qwen3.gguf"), get_model_directory("gpt2"), get_model_directory("llama3-sharded"), get_model_directory("qwen3")]),
        file_index: Index,
        mutations in generate_mutations(),
    ) {
        let (_directory, copy) = copy_and_mutate(original, file_index, &mutations);
        assert_decodes_or_fails(build_config(PROMPT), |context| context.models.language = copy)?;
    }
}
