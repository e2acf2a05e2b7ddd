//! Full models as experts: their context length and their revision.

use super::*;
use crate::testing::checkpoints::replace_in_file;
use crate::testing::{get_derived_fixture, mutation};

fn build_config_with(expert_names: &[&str]) -> GenerationConfig {
    let mut config = build_config_with_experts("llama");
    config.edit_context(|context| context.experts = expert_names.iter().map(|&name| name.into()).collect());
    config
}

#[test]
fn the_shortest_context_length_applies() {
    let (_directory, short_expert) = mutation::copy_to_temporary_directory(get_model_directory("llama"));
    let (mut case, long_expert) = (Case::new(build_config(PROMPT)), get_model_directory("llama"));
    let context = case.config.context.clone();
    let mut engine = load_engine(case.get_config_and_tree_mut().1);
    let prompt_length = engine.step_runner.encode_prompt(&context).unwrap().len();
    let format_key = |length: usize| format!("\"max_position_embeddings\": {length}");

    replace_in_file(&short_expert, "config.json", &format_key(256), &format_key(prompt_length + 3));
    let mut case = generate_case(build_config_with(&[&short_expert, &long_expert]), false);
    for side in Side::BOTH {
        let response = build_transcript(&mut case, side);
        assert_eq!((response.len(), response.sequence.finish_reason), (3, FinishReason::ContextFull));
    }

    replace_in_file(&short_expert, "config.json", &format_key(prompt_length + 3), &format_key(prompt_length));
    for names in [&[&*short_expert][..], &[&short_expert, &long_expert], &[&long_expert, &short_expert]] {
        let message = run_first_step(&mut engine, build_config_with(names)).unwrap_err().to_string();
        assert!(
            message.contains(&format!("the context length of {short_expert} is {prompt_length}")),
            "{message}"
        );
    }
}

#[test]
fn a_case_continues_with_the_experts_revision_of_0_2_0_and_not_with_another() {
    let continue_case = |revision: &str| {
        let mut case = Case::new(build_config_with(&[
            &get_derived_fixture("llama/expert"),
            &get_model_directory("qwen2"),
        ]));
        let (config, tree) = case.get_config_and_tree_mut();
        tree.experts_revision = Some(revision.into());
        decode_first_token(&mut load_engine(tree), tree, config, Side::Guided)
    };
    // Printed by `steerscope generate --json` of version 0.2.0.
    continue_case("b1ccd2a47e4b95f2+folder-259ef8ef5a5a922e").unwrap();
    assert!(matches!(
        continue_case("b1ccd2a47e4b95f2+folder-0000000000000000"),
        Err(Error::RevisionMismatch { .. })
    ));
}
