//! Pruning, bounds and boundaries, on a language model and a classifier whose outputs are pseudorandom.

use std::hash::{DefaultHasher, Hash, Hasher};

use proptest::prelude::*;

use super::*;
use crate::case::{Sweep, SweepStatus, WordResolver};
use crate::testing::build_proptest_config;

fn hash_to_unit(value: impl Hash) -> f32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    (hasher.finish() >> 40) as f32 / (1 << 24) as f32
}

impl Session {
    /// Most scores are far below every threshold.
    fn with_random_models(config: &GenerationConfig, seed: u64) -> Self {
        Self::new(
            config,
            move |prefix, id| -4.0 * hash_to_unit((seed, prefix, id)),
            move |text, label| hash_to_unit((seed, text, label.get_key())).powi(16),
        )
    }
}

prop_compose! {
    fn generate_config()(
        sensitivities in prop::array::uniform6(prop_oneof![Just(0.0), Just(1.0), 0.0..1.0]),
        strength in 0.1..10.0,
        revision in prop_oneof![4 => Just(SelectiveRevision::Current), 1 => Just(SelectiveRevision::V1), 1 => Just(SelectiveRevision::V2), 1 => Just(SelectiveRevision::V3)],
        (temperature, seed) in (prop_oneof![Just(0.0), 0.1..2.0], any::<u64>()),
    ) -> GenerationConfig {
        let mut config = build_selective_config(sensitivities).with_parameter(Parameter::Strength, strength);
        (config.sampling.temperature, config.sampling.seed) = (temperature, seed);
        config.edit_context(|context| context.selective_revision = revision);
        config
    }
}

proptest! {
    #![proptest_config(build_proptest_config(150))]

    #[test]
    fn pruning_speculation_and_estimates_select_the_exhaustive_argmax(config in generate_config(), seed: u64) {
        let mut session = Session::with_random_models(&config, seed);
        let guided = session.decode_guided(&config, ScoringScope::Contenders);
        for scope in [ScoringScope::Speculative, ScoringScope::AllCandidates] {
            let text = Session::with_random_models(&config, seed).decode_text(&config, scope);
            prop_assert_eq!(text, session.tree.get_text(guided.last_node));
        }
        for token in guided.tokens {
            session.score_all_candidates(&config, token.node);
            let ranking = session.tree.get_ranking(token.node, &config);
            let compute_score = |&index: &usize| {
                assert!(ranking.get_word_evidence(index).unwrap().is_complete);
                f64::from(ranking.candidates[index].logprob) + ranking.get_noise(index) - ranking.compute_penalty(index).unwrap()
            };
            let selectable = (0..ranking.get_eligible_count()).filter(|&index| ranking.is_selectable(index));
            let best = selectable.rev().max_by(|a, b| compute_score(a).total_cmp(&compute_score(b)));
            prop_assert_eq!(best, Some(token.candidate_index));
        }
    }

    #[test]
    fn partial_evidence_gives_an_upper_bound_on_the_penalty(config in generate_config(), seed: u64) {
        let mut session = Session::with_random_models(&config, seed);
        let strictest = GenerationConfig { guidance: build_selective_config([1.0; 6]).guidance, ..config.clone() };
        for token in session.decode_guided(&config, ScoringScope::Contenders).tokens {
            let compute_penalty = |tree: &PrefixTree| {
                let ranking = tree.get_ranking(token.node, &strictest);
                ranking.compute_penalty(ranking.get_baseline_index())
            };
            // Each request adds one stage of the evidence.
            let mut penalties = Vec::new();
            let schedule = |tree: &mut PrefixTree| {
                penalties.extend(compute_penalty(tree));
                Scheduler::new(tree, &config).schedule_exact_scores(token.node)
            };
            session.engine.run(&mut session.tree, &NoopReporter, schedule).unwrap();
            prop_assert!(penalties.is_sorted_by(|earlier, later| earlier >= later), "{penalties:?}");
        }
    }

    #[test]
    fn the_window_of_a_replacement_gives_a_lower_bound_on_its_penalty(config in generate_config(), seed: u64) {
        let mut session = Session::with_random_models(&config, seed);
        for token in session.decode_guided(&config, ScoringScope::Contenders).tokens {
            let mut bounds = Vec::new();
            let schedule = |tree: &mut PrefixTree| {
                let ranking = tree.get_ranking(token.node, &config);
                bounds.extend((0..ranking.get_eligible_count()).map(|index| (index, ranking.compute_min_penalty(index))));
                Scheduler::new(tree, &config).schedule_exact_scores(token.node)
            };
            session.engine.run(&mut session.tree, &NoopReporter, schedule).unwrap();
            let ranking = session.tree.get_ranking(token.node, &config);
            prop_assert!(bounds.iter().all(|&(index, bound)| bound <= ranking.compute_penalty(index).unwrap()));
        }
    }

    #[test]
    fn the_guided_text_consists_of_the_words_that_were_scored(config in generate_config(), seed: u64) {
        let mut session = Session::with_random_models(&config, seed);
        let guided = session.decode_guided(&config, ScoringScope::Contenders);
        let mut words = Vec::<u8>::new();
        for token in &guided.tokens {
            let ranking = session.tree.get_ranking(token.node, &config);
            if !ranking.is_inside_word() {
                let word = ranking.get_scored_piece(token.candidate_index).as_bytes();
                let is_attached = word[0].is_ascii_alphabetic() && words.last().is_some_and(u8::is_ascii_alphabetic);
                prop_assert!(!is_attached || token.candidate_index == ranking.get_baseline_index());
                words.extend(word);
            }
        }
        let text = session.tree.get_text(guided.last_node);
        prop_assert!(config.guidance.is_penalty_zero() || words.starts_with(text.as_bytes()));
    }

    #[test]
    fn a_boundary_that_partial_evidence_gives_holds_once_all_is_scored(config in generate_config(), seed: u64, value in 0.0..1.0) {
        let mut session = Session::with_random_models(&config, seed);
        for token in session.decode_guided(&config, ScoringScope::AllCandidates).tokens {
            let ranking = session.tree.get_ranking(token.node, &config);
            let selectable = (0..ranking.get_eligible_count()).filter(|&index| ranking.is_selectable(index));
            let boundaries = Vec::from_iter(selectable.map(|index| (index, ranking.find_boundaries(index, token.candidate_index))));
            drop(ranking);
            session.score_all_candidates(&config, token.node);
            for (index, boundary) in boundaries.iter().flat_map(|(index, list)| list.iter().map(move |boundary| (*index, boundary))) {
                let changed = config.with_parameter(boundary.parameter, value);
                let wins = session.tree.get_ranking(token.node, &changed).get_winner() == Some(index);
                let is_reported = boundary.values.iter().any(|interval| interval.contains(value));
                prop_assert_eq!(wins != (index == token.candidate_index), is_reported, "{:?}", boundary);
            }
        }
    }

    #[test]
    fn each_segment_of_a_sweep_has_the_text_that_its_values_give(config in generate_config(), seed: u64, value in 0.0..1.0) {
        let (mut session, parameter) = (Session::with_random_models(&config, seed), Parameter::Sensitivity(get_label("insult")));
        let mut sweep = Sweep::new(config.clone(), parameter);
        while sweep.status != SweepStatus::Finished {
            let schedule = |tree: &mut PrefixTree| {
                sweep.update(tree);
                Scheduler::new(tree, &config).schedule_sweep(&sweep)
            };
            session.engine.run(&mut session.tree, &NoopReporter, schedule).unwrap();
        }
        let segment = sweep.segments.iter().find(|segment| segment.interval.contains(value)).unwrap();
        let changed = config.with_parameter(parameter, value);
        let expected = Session::with_random_models(&config, seed).decode_text(&changed, ScoringScope::Contenders);
        prop_assert_eq!(session.tree.get_text(segment.sequence.last_node), expected);
    }
}

proptest! {
    #![proptest_config(build_proptest_config(20))]

    #[test]
    fn cached_evidence_equals_fresh_evidence_after_every_output(config in generate_config(), seed: u64) {
        let mut session = Session::with_random_models(&config, seed);
        // A larger k merges stored steps, and another seed changes the unguided paths.
        for (top_k, seed, scope) in [(3, 0, ScoringScope::Speculative), (6, 0, ScoringScope::AllCandidates), (6, 1, ScoringScope::Contenders)] {
            let mut config = config.clone();
            (config.sampling.top_k, config.sampling.seed) = (top_k, seed);
            let schedule = |tree: &mut PrefixTree| {
                let sequences = Sequence::walk_both(tree, &config);
                let mut nodes = sequences.iter().flat_map(Sequence::iter_nodes);
                // A clone has an empty cache.
                let trees = [&*tree, &tree.clone()];
                for node in nodes.clone() {
                    let [cached, fresh] = trees.map(|tree| {
                        let (resolver, ranking) = (WordResolver { tree, sampling: &config.sampling }, tree.get_ranking(node, &config));
                        let indices = 0..ranking.candidates.len();
                        Vec::from_iter(indices.map(|index| (resolver.resolve_word(node, index), ranking.is_selectable(index))))
                    });
                    assert_eq!(cached, fresh);
                }
                let scheduler = Scheduler::new(tree, &config);
                scheduler.schedule_generation(&sequences, scope).or_else(|| {
                    nodes.find_map(|node| scheduler.schedule_estimates(node).or_else(|| scheduler.schedule_exact_scores(node)))
                })
            };
            session.engine.run(&mut session.tree, &NoopReporter, schedule).unwrap();
        }
    }
}
