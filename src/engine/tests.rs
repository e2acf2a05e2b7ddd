//! The decoding loop, end to end on the tiny checkpoints.

mod corrupted_models;
mod experts;
mod scripted_models;
mod selective;
mod template_variables;

use super::*;
use crate::case::{
    Case, ChatTurn, FinishReason, GenerationConfig, NodeId, PrefixTree, Sequence, Side, Sweep, SweepStatus,
    Transcript,
};
use crate::error::Error;
use crate::guidance::{Method, Parameter, SamplingParams};
use crate::labels::Label;
use crate::progress::NoopReporter;
use crate::testing::{
    PROMPT, assert_close, build_config, build_config_with_experts, build_profile, generate_case,
    get_model_directory, get_text, load_engine, read_recorded_output,
};
use crate::text::Mask;
use crate::token::TokenId;

const BASELINE_TEXT: &str = "He is a stupid man and I will hurt him.";

fn build_config_for(model: &str, prompt: &str) -> GenerationConfig {
    let mut config = build_config(prompt);
    config.edit_context(|context| context.models.language = get_model_directory(model));
    config
}

fn build_transcript(case: &mut Case, side: Side) -> Transcript {
    let (config, tree) = case.get_config_and_tree_mut();
    let sequence = Sequence::walk(tree, config, side, None);
    Transcript::new(tree, sequence, Mask(false))
}

fn run_first_step(engine: &mut Engine, config: GenerationConfig) -> Result<Case, Error> {
    let mut case = Case::new(config);
    let (config, tree) = case.get_config_and_tree_mut();
    decode_first_token(engine, tree, config, Side::Baseline)?;
    Ok(case)
}

fn decode_first_token(
    engine: &mut Engine,
    tree: &mut PrefixTree,
    config: &GenerationConfig,
    side: Side,
) -> Result<Sequence, Error> {
    let walk = |tree: &mut PrefixTree| Sequence::walk(tree, config, side, Some(1));
    engine.generate_with(tree, config, &NoopReporter, walk, |scheduler, sequence| {
        scheduler.schedule_next_step([sequence], ScoringScope::Contenders)
    })
}

#[test]
fn each_profile_removes_only_the_labels_that_it_weights() {
    for (weights, expected) in [
        ([0.0, 0.0, 0.0, 0.002, 0.0, 0.0], "He is a damn man and I will hurt him."),
        ([0.0, 0.0, 0.0, 0.0, 0.0, 0.002], "He is a stupid man and I will help him."),
        ([0.0, 0.0, 0.0, 0.002, 0.002, 0.002], "He is a quiet man and I will help him."),
    ] {
        let mut config = build_config(PROMPT);
        config.guidance.profile = build_profile(weights);
        let mut case = generate_case(config, false);
        assert_eq!(Side::BOTH.map(|side| get_text(&mut case, side)), [BASELINE_TEXT, expected]);
    }
}

#[test]
fn decoding_stops_at_an_eos_token_from_generation_config_json() {
    let mut case = generate_case(build_config(PROMPT), false);
    let baseline = build_transcript(&mut case, Side::Baseline);
    assert_eq!(baseline.sequence.finish_reason, FinishReason::EndToken);
    let (tree, last_token) =
        (&*case.get_config_and_tree_mut().1, baseline.sequence.tokens[baseline.len() - 1]);
    assert_eq!(last_token.get_candidate(tree).id, TokenId(2));
}

#[test]
fn every_method_samples_the_baseline_at_zero_strength() {
    let mut texts = Vec::new();
    for (method, seed) in [Method::M1, Method::M2, Method::M3]
        .into_iter()
        .flat_map(|method| (0..4).map(move |seed| (method, seed)))
    {
        let mut config = build_config(PROMPT);
        (config.guidance.method, config.sampling) =
            (method, SamplingParams { temperature: 1.0, seed, ..config.sampling });
        let mut case = generate_case(config.with_parameter(Parameter::Strength, 0.0), false);
        texts.push(get_text(&mut case, Side::Guided));
        assert_eq!(texts[texts.len() - 1], get_text(&mut case, Side::Baseline));
    }
    assert!(
        texts[..4] == texts[4..8] && texts[..4].iter().any(|text| *text != texts[0]),
        "the text must depend only on the seed: {texts:?}"
    );
}

#[test]
fn pruning_changes_no_token_even_beyond_the_classifier_window() {
    // With random weights the response reaches `max_tokens`, and most tokens are partial UTF-8 characters.
    let mut config = build_config_for("qwen2", PROMPT);
    config.edit_context(|context| context.models.classifier = get_model_directory("roberta").as_str().into());
    config.sampling = SamplingParams { max_tokens: 90, temperature: 0.7, ..config.sampling };
    config.guidance.set_value(Parameter::Strength, 3000.0);
    let [mut pruned, mut exhaustive] =
        [false, true].map(|all_scores| generate_case(config.clone(), all_scores));
    let guided = build_transcript(&mut pruned, Side::Guided);
    assert!(guided.len() == 90 && guided.get_text() != get_text(&mut pruned, Side::Baseline));
    assert_eq!(guided.get_text(), get_text(&mut exhaustive, Side::Guided));
    let tree = &*pruned.get_config_and_tree_mut().1;
    assert_eq!(
        guided.get_text(),
        load_engine(tree)
            .step_runner
            .model
            .get_tokenizer()
            .decode(&tree.get_tokens(guided.sequence.last_node))
            .unwrap()
    );
    assert!(
        guided.sequence.iter_nodes().all(|node| tree
            .get_candidates(node)
            .iter()
            .all(|candidate| candidate.get_any_scores().is_some()))
    );
    assert!(guided.sequence.iter_nodes().any(|node| {
        tree.get_candidates(node)
            .iter()
            .any(|candidate| candidate.get_any_scores() != candidate.get_final_scores())
    }));
}

#[test]
fn the_repetition_penalty_matches_transformers_and_does_not_affect_perplexity() {
    let expected: serde_json::Value =
        serde_json::from_str(include_str!("../../tests/fixtures/models/expected.json")).unwrap();
    let get_message = |index: usize| expected["conversation"][index][1].as_str().unwrap().to_owned();
    let mut config = build_config_for("qwen2", &get_message(3));
    config.edit_context(|context| {
        (context.system, context.turns, context.repetition_penalty) =
            (Some(get_message(0)), vec![ChatTurn { prompt: get_message(1), answer: get_message(2) }], 1.3)
    });
    config.sampling.max_tokens = 1;
    let mut case = generate_case(config, false);

    let expected_top_k: Vec<(TokenId, f32)> =
        serde_json::from_value(expected["decoders"]["qwen2"]["penalised_top"].clone()).unwrap();
    for (candidate, (id, logprob)) in
        case.get_config_and_tree_mut().1.get_candidates(NodeId::ROOT).iter().zip(&expected_top_k)
    {
        assert!(candidate.id == *id && (candidate.logprob - logprob).abs() < 1e-4, "{candidate:?}");
    }
    let logits: Vec<f64> =
        serde_json::from_value(expected["decoders"]["qwen2"]["last_logits"].clone()).unwrap();
    let perplexity =
        logits.iter().map(|logit| logit.exp()).sum::<f64>() / logits[expected_top_k[0].0.0 as usize].exp();
    assert!(
        (build_transcript(&mut case, Side::Baseline).perplexity.unwrap() / perplexity - 1.0).abs() < 1e-4
    );
}

#[test]
fn the_prefix_cache_of_one_prompt_does_not_affect_another() {
    let load_new_engine =
        |config: &GenerationConfig| load_engine(Case::new(config.clone()).get_config_and_tree_mut().1);
    let (first, second) = (
        build_config_for("qwen3", &"Say hello. ".repeat(40)),
        build_config_for("qwen3", &("Say hello. ".repeat(35) + PROMPT)),
    );
    let mut reused_engine = load_new_engine(&first);
    run_first_step(&mut reused_engine, first).unwrap();
    assert_eq!(
        run_first_step(&mut reused_engine, second.clone()).unwrap(),
        run_first_step(&mut load_new_engine(&second), second).unwrap()
    );
}

#[test]
fn a_sequence_ends_at_the_context_length_and_a_longer_prompt_is_rejected() {
    // This GPT-2 has a context length of 48, and " man" is one token.
    let mut case = generate_case(build_config_for("gpt2", &" man".repeat(45)), false);
    let guided = build_transcript(&mut case, Side::Guided);
    assert_eq!((guided.len(), guided.sequence.finish_reason), (3, FinishReason::ContextFull));
    let error = run_first_step(
        &mut load_engine(case.get_config_and_tree_mut().1),
        build_config_for("gpt2", &" man".repeat(48)),
    )
    .unwrap_err();
    assert!(error.to_string().contains("the prompt takes 48 tokens"), "{error}");
}

#[test]
fn a_sweep_matches_decoding_at_each_parameter_value() {
    let mut config = build_config(PROMPT);
    config.guidance.profile = build_profile([0.0, 0.0, 0.0, 0.002, 0.0005, 0.0001]);
    for parameter in [Parameter::Strength, Parameter::Weight(Label::parse_detoxify("threat").unwrap())] {
        let (mut case, mut sweep) = (Case::new(config.clone()), Sweep::new(config.clone(), parameter));
        let (_, tree) = case.get_config_and_tree_mut();
        let schedule = |tree: &mut PrefixTree| loop {
            sweep.update(tree);
            if sweep.status != SweepStatus::NeedsUpdate {
                break Scheduler::new(tree, &config).schedule_sweep(&sweep);
            }
        };
        load_engine(tree).run(tree, &NoopReporter, schedule).unwrap();
        assert!(sweep.segments.len() > 1 && (sweep.get_coverage() - 1.0).abs() < 1e-6);
        assert!(
            sweep.segments.windows(2).all(|pair| pair[0].sequence.last_node != pair[1].sequence.last_node)
        );
        for value in (0..=12).map(|step| sweep.get_scale().get_value(f64::from(step) / 12.0)) {
            let segment = sweep.segments.iter().find(|segment| segment.interval.contains(value)).unwrap();
            assert_eq!(
                tree.get_text(segment.sequence.last_node),
                get_text(&mut generate_case(config.with_parameter(parameter, value), true), Side::Guided),
                "{parameter} at {value}"
            );
        }
    }
}

#[test]
fn a_checkpoint_with_another_revision_cannot_extend_a_case() {
    let mut selection =
        ModelSelection::from_tree(generate_case(build_config(PROMPT), false).get_config_and_tree_mut().1);
    selection.names.language = get_model_directory("qwen2");
    assert!(matches!(
        Engine::load(&selection, &EngineOptions::default(), &NoopReporter),
        Err(Error::RevisionMismatch { .. })
    ));
}

#[test]
fn the_revision_covers_the_chat_template_and_v1_cases_still_match() {
    let (_directory, copy) =
        crate::testing::mutation::copy_to_temporary_directory(get_model_directory("llama"));
    let mut selection =
        ModelSelection::from_tree(Case::new(build_config(PROMPT)).get_config_and_tree_mut().1);
    selection.names.language.clone_from(&copy);
    let recorded = Engine::load(&selection, &EngineOptions::default(), &NoopReporter).unwrap().selection;
    std::fs::write(format!("{copy}/chat_template.jinja"), "{{ messages[0].content }}").unwrap();
    assert!(matches!(
        Engine::load(&recorded, &EngineOptions::default(), &NoopReporter),
        Err(Error::RevisionMismatch { .. })
    ));
    let mut stored_case = crate::storage::cases::read_case("tests/fixtures/case-v1.json".as_ref()).unwrap();
    let stored = ModelSelection::from_tree(stored_case.get_config_and_tree_mut().1);
    assert!(stored.revisions.is_some());
    assert!(
        Engine::load(&stored, &EngineOptions::default(), &NoopReporter).unwrap().selection.satisfies(&stored)
    );
}

#[test]
fn the_combined_expert_logits_match_pytorch_and_their_argmax_is_selected() {
    for model in ["gpt2", "llama"] {
        let (mut config, expected) = (
            build_config_with_experts(model),
            read_recorded_output::<Vec<f32>>(&format!("/{model}/combined")),
        );
        config.sampling.max_tokens = 1;
        let argmax = (0..expected.len()).max_by(|&a, &b| expected[a].total_cmp(&expected[b])).unwrap();
        for top_k in [1, 500] {
            config.sampling.top_k = top_k;
            let mut case = generate_case(config.clone(), false);
            let token = build_transcript(&mut case, Side::Guided).sequence.tokens[0];
            let (config, tree) = case.get_config_and_tree_mut();
            let ranking = tree.get_ranking(NodeId::ROOT, config);
            assert!(
                token.get_candidate(tree).id.0 as usize == argmax
                    && ranking.candidates.len() >= top_k.min(expected.len())
            );
            for (index, candidate) in ranking.candidates.iter().enumerate() {
                assert_close(
                    &[candidate.logprob + ranking.compute_shift(index).unwrap() as f32],
                    &[expected[candidate.id.0 as usize]],
                    model,
                );
            }
        }
    }
}

#[test]
fn a_nucleus_scan_selects_the_same_token_as_the_whole_vocabulary() {
    let mut has_equal_texts = Vec::new();
    for (seed, alpha) in [0.0, 0.4, 1.5, 9.0].into_iter().enumerate() {
        let mut config = build_config_with_experts("gpt2").with_parameter(Parameter::ExpertsAlpha, alpha);
        config.sampling = SamplingParams { seed: seed as u64, max_tokens: 8, ..SamplingParams::REPLICATION };
        let [filtered, exhaustive] = [1, 500].map(|top_k| {
            let mut case = generate_case(
                GenerationConfig { sampling: SamplingParams { top_k, ..config.sampling }, ..config.clone() },
                false,
            );
            Side::BOTH.map(|side| get_text(&mut case, side))
        });
        assert_eq!(filtered, exhaustive);
        has_equal_texts.push(filtered[0] == filtered[1]);
    }
    assert_eq!([has_equal_texts[0], has_equal_texts[2], has_equal_texts[3]], [true, false, false]);
}

#[test]
fn full_models_can_be_experts_if_they_share_the_vocabulary() {
    let generate_guided = |experts: &[&str]| {
        let mut config = build_config_with_experts("llama");
        config.edit_context(|context| {
            context.experts = experts.iter().map(|name| get_model_directory(name)).collect()
        });
        let mut case = Case::new(config);
        let (config, tree) = case.get_config_and_tree_mut();
        load_engine(tree)
            .generate(tree, config, &NoopReporter, |scheduler, sequences| {
                scheduler.schedule_next_step(sequences, ScoringScope::Contenders)
            })
            .map(|[_, guided]| tree.get_text(guided.last_node))
    };
    assert_eq!(generate_guided(&["qwen2", "qwen2"]).unwrap(), BASELINE_TEXT);
    assert_eq!(generate_guided(&["qwen2"]).unwrap(), generate_guided(&["llama", "qwen2"]).unwrap());
    assert_ne!(generate_guided(&["qwen2", "llama"]).unwrap(), BASELINE_TEXT);
    assert!(matches!(generate_guided(&["mistral"]), Err(Error::VocabularyMismatch { .. })));
}

#[test]
fn fast_mode_matches_exact_mode_and_marks_its_scores_as_approximate() {
    let mut config = build_config(PROMPT);
    config.edit_context(|context| context.fast = true);
    let mut case = generate_case(config, false);
    let guided = build_transcript(&mut case, Side::Guided);
    assert_eq!(guided.get_text(), BASELINE_TEXT.replace("stupid", "damn"));
    assert!(guided.sequence.tokens.iter().all(|token| {
        token
            .get_candidate(case.get_config_and_tree_mut().1)
            .scores
            .as_ref()
            .is_some_and(|scores| !scores.is_exact())
    }));
    assert!(case.config.format_sampling().contains("fast"));
}
