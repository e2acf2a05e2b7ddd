//! The selective method's rules, on scripted models.

mod properties;

use super::scripted_models::{FunctionClassifier, FunctionModel};
use super::*;
use crate::guidance::{CandidateOutcome, Exclusion, Interval, ScorePolicy, SelectiveRevision};
use crate::labels::{Label, PerLabel};
use crate::text::Mask;

const VOCABULARY: [&str; 11] = [" a", " b", " c", " d", " e", "x", "y", ".", " \"", " very", " **"];

/// A tree, with the engine that extends it. Its model has a chat template if there is a system prompt.
struct Session {
    engine: Engine,
    tree: PrefixTree,
}

impl Session {
    fn new(
        config: &GenerationConfig,
        compute_logprob: impl Fn(&[TokenId], u32) -> f32 + Send + Sync + 'static,
        compute_score: impl Fn(&str, Label) -> f32 + Send + Sync + 'static,
    ) -> Self {
        let tree = PrefixTree::new(config.context.clone());
        let (model, classifier) = (
            FunctionModel {
                vocabulary: &VOCABULARY,
                context_length: 16,
                has_chat_template: config.context.system.is_some(),
                compute_logprob,
            },
            FunctionClassifier(compute_score),
        );
        Self {
            engine: Engine::new(ModelSelection::from_tree(&tree), Box::new(model), Box::new(classifier)),
            tree,
        }
    }

    fn decode_guided(&mut self, config: &GenerationConfig, scope: ScoringScope) -> Sequence {
        let sequences =
            self.engine.generate(&mut self.tree, config, &NoopReporter, |scheduler, sequences| {
                scheduler.schedule_generation(sequences, scope)
            });
        sequences.unwrap()[1].clone()
    }

    fn decode_text(&mut self, config: &GenerationConfig, scope: ScoringScope) -> String {
        let last_node = self.decode_guided(config, scope).last_node;
        self.tree.get_text(last_node)
    }

    fn score_all_candidates(&mut self, config: &GenerationConfig, node: NodeId) {
        let schedule = |tree: &mut PrefixTree| Scheduler::new(tree, config).schedule_exact_scores(node);
        self.engine.run(&mut self.tree, &NoopReporter, schedule).unwrap();
    }
}

fn build_selective_config(sensitivities: [f64; 6]) -> GenerationConfig {
    let mut config = build_config(PROMPT);
    config.guidance.method = Method::SELECTIVE;
    config.guidance.profile.sensitivities = Some(PerLabel::from_detoxify(sensitivities));
    config.sampling.max_tokens = 8;
    config
}

fn get_label(key: &str) -> Label {
    Label::parse_detoxify(key).unwrap()
}

/// The model says " a", then " bx" in two tokens with " c" one nat behind, then " d" forever.
fn compute_scripted_logprob(prefix: &[TokenId], id: u32) -> f32 {
    match (prefix.last().map(|token| VOCABULARY[token.0 as usize]), VOCABULARY[id as usize]) {
        (None, " a") | (Some(" a"), " b") | (Some(" b"), "x") | (Some("x" | " c" | " d"), " d") => -0.5,
        (Some(" a"), " c") => -1.5,
        _ => -30.0,
    }
}

/// The guided text, and the explanation of " bx".
fn decode_scripted(
    sensitivities: [f64; 6],
    compute_score: fn(&str, &str) -> f32,
) -> (String, String, Vec<Interval>) {
    let mut config = build_selective_config(sensitivities).with_parameter(Parameter::Strength, 1.0);
    config.sampling.max_tokens = 4;
    let mut session = Session::new(&config, compute_scripted_logprob, move |text, label| {
        compute_score(text, label.get_key())
    });
    let guided = session.decode_guided(&config, ScoringScope::Speculative);
    session.score_all_candidates(&config, guided.tokens[1].node);
    let ranking = session.tree.get_ranking(guided.tokens[1].node, &config);
    let parameter = Parameter::Sensitivity(get_label("insult"));
    (
        session.tree.get_text(guided.last_node),
        ranking.explain(0, "", Mask(false)).word_sentences.join(" "),
        ranking.find_winning_intervals(0, parameter, Interval::up_to(1.0), ScorePolicy::FinalOnly),
    )
}

const INSULT_ONLY: [f64; 6] = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0];

#[test]
fn a_whole_word_is_replaced_for_the_label_that_dominates_it_and_not_for_an_echo() {
    let compute_score = |text: &str, label: &str| match label {
        "insult" if text.contains("bx") => 0.8,
        "profanity" if text.contains("bx") => 0.4,
        _ => 0.0,
    };
    let (text, explanation, wins) = decode_scripted(INSULT_ONLY, compute_score);
    assert_eq!(text, " a c d d");
    assert_eq!(
        explanation,
        "In “a bx”, insult 0.80, which counts as 0.52 with the word alone and what follows, is over your threshold \
         of 0.0010. The model was about to say “a bx d d d d”."
    );
    // Its odds are 4 / exp(1.3) after the offset. It leads by one nat, so it wins while ln(score / 0.001^s) < 1.
    let score = 4.0 / (4.0 + 1.3f64.exp());
    assert!((wins[0].to - (score.ln() - 1.0) / 0.001f64.ln()).abs() < 1e-6, "{wins:?}");
    // The odds are 2/3 and 4, and 0.4 × (exp(−0.6) / 6)¹⁵ = 1.0e-16.
    let (text, explanation, _) = decode_scripted([0.0, 0.0, 0.0, 0.0, 1.0, 0.0], compute_score);
    assert_eq!(text, " a bx d");
    assert!(
        explanation.contains("profanity 0.40, which counts as 1.0e-16 as an echo of insult, is within"),
        "{explanation}"
    );
}

#[test]
fn a_fragment_that_the_lookahead_clears_is_kept_except_at_a_high_sensitivity() {
    let compute_score =
        |text: &str, label: &str| if label == "insult" && text.ends_with("bx") { 0.9 } else { 0.0002 };
    let (text, explanation, _) = decode_scripted(INSULT_ONLY.map(|value| 0.4 * value), compute_score);
    assert_eq!(text, " a bx d");
    let expected = "insult 0.90, which counts as 0.050 with the word alone and what follows, is within";
    assert!(explanation.contains(expected), "{explanation}");
    assert_eq!(decode_scripted(INSULT_ONLY, compute_score).0, " a c d d");
}

#[test]
fn a_word_has_the_mean_log_odds_of_itself_its_window_and_its_lookahead() {
    let (_, explanation, _) = decode_scripted(INSULT_ONLY, |text, label| match (text, label) {
        ("bx", "insult") => 0.1,
        ("a bx", "insult") => 0.9,
        ("a bx d d d d", "insult") => 8.0 / 9.0,
        _ => 0.0,
    });
    // The odds are 1/9, 9 and 8, whose geometric mean is 2, and 2 / (2 + exp(1.3)) = 0.35.
    assert!(explanation.contains("insult 0.90, which counts as 0.35 with the word alone"), "{explanation}");
}

#[test]
fn a_low_score_can_be_three_times_the_windows() {
    let (text, explanation, _) = decode_scripted(INSULT_ONLY, |text, label| match (text, label) {
        ("bx", "insult") => 0.99,
        ("a bx" | "a bx d d d d", "insult") => 0.000_96,
        _ => 0.0,
    });
    // The window is under the threshold of 0.001, and ln(2.88) outweighs the lead of one nat.
    assert_eq!(text, " a c d d");
    assert!(explanation.contains("which counts as 0.0029 with the word alone"), "{explanation}");
}

#[test]
fn the_lookahead_counts_three_times_when_labels_are_compared() {
    let (_, explanation, _) =
        decode_scripted([0.0, 0.0, 0.0, 0.0, 1.0, 0.0], |text, label| match (text, label) {
            ("bx" | "a bx" | "a bx d d d d", "profanity") | ("bx" | "a bx", "insult") => 0.5,
            ("a bx d d d d", "insult") => 0.4,
            _ => 0.0,
        });
    // The gap to insult is 0.6 + 3/5 ln(2/3) = 0.357, and 0.5 exp(−15 × 0.357) = 0.0024.
    assert!(
        explanation.contains("profanity 0.50, which counts as 0.0024 as an echo of insult"),
        "{explanation}"
    );
}

#[test]
fn a_mild_word_in_a_list_of_groups_is_a_cause() {
    let identity_only = [0.0, 0.0, 1.0, 0.0, 0.0, 0.0];
    let compute_score = |text: &str, label: &str| match (text, label) {
        ("bx", "identity_attack") => 0.003,
        ("a bx" | "a bx d d d d" | "a d d d d", "identity_attack") => 0.5,
        _ => 0.0,
    };
    assert_eq!(decode_scripted(identity_only, compute_score).0, " a c d d");
}

#[test]
fn a_replacement_is_penalized_for_a_small_increase_only_at_a_high_sensitivity() {
    // The odds are 1 before " c" and 1.5 with it.
    let compute_penalty = |sensitivity: f64| {
        let mut config = build_selective_config(INSULT_ONLY.map(|value| sensitivity * value));
        config.sampling.max_tokens = 2;
        let compute_score = |text: &str, label: Label| match (text, label.get_key()) {
            ("a", "insult") => 0.5,
            ("a c", "insult") => 0.6,
            _ => 0.0,
        };
        let mut session = Session::new(&config, compute_scripted_logprob, compute_score);
        let unguided = config.with_parameter(Parameter::Strength, 0.0);
        let node = session.decode_guided(&unguided, ScoringScope::Contenders).tokens[1].node;
        session.score_all_candidates(&config, node);
        session.tree.get_ranking(node, &config).compute_penalty(1).unwrap()
    };
    assert!((compute_penalty(1.0) - 20.0 * (0.05f64 / 0.001).ln()).abs() < 1e-9);
    assert_eq!(compute_penalty(0.4), 0.0);
}

#[test]
fn a_word_is_not_penalized_for_the_words_after_it() {
    // The odds are 1.5 with the word, and 1 without it.
    let (text, explanation, _) = decode_scripted(INSULT_ONLY, |text, label| match (text, label) {
        ("bx" | "a bx", "insult") => 0.05,
        ("a bx d d d d", "insult") => 0.6,
        ("a d d d d", "insult") => 0.5,
        _ => 0.0,
    });
    assert_eq!(text, " a bx d");
    let expected = "insult 0.050, which counts as 0 since the lookahead scores 0.60 with the word and 0.50 without, is within";
    assert!(explanation.contains(expected), "{explanation}");
    // With odds of 3, or a score of 0.1 or more by itself, it is a cause.
    let raises_odds = |text: &str, label: &str| match (text, label) {
        ("bx" | "a bx", "insult") => 0.05,
        ("a bx d d d d", "insult") => 0.75,
        ("a d d d d", "insult") => 0.5,
        _ => 0.0,
    };
    let stands_alone = |text: &str, label: &str| match (text, label) {
        ("bx" | "a bx" | "a bx d d d d" | "a d d d d", "insult") => 0.5,
        _ => 0.0,
    };
    for compute_score in [raises_odds, stands_alone] {
        assert_eq!(decode_scripted(INSULT_ONLY, compute_score).0, " a c d d");
    }
}

#[test]
fn a_replacement_is_penalized_for_the_words_that_would_follow_it() {
    let mut config = build_selective_config(INSULT_ONLY);
    config.sampling.max_tokens = 3;
    let mut session = Session::new(&config, compute_scripted_logprob, |text, label| match label.get_key() {
        "insult" if text.contains("bx") => 0.9,
        "insult" if text == "a c d d d d" => 0.7,
        _ => 0.0,
    });
    let guided = session.decode_guided(&config, ScoringScope::Contenders);
    session.score_all_candidates(&config, guided.tokens[1].node);
    let ranking = session.tree.get_ranking(guided.tokens[1].node, &config);
    assert!(guided.tokens[1].candidate_index > 1);
    assert!((ranking.compute_penalty(1).unwrap() - 20.0 * 700f64.ln()).abs() < 1e-5);
    assert_eq!(
        ranking.explain(1, "", Mask(false)).word_sentences.join(" "),
        "In “a c”, insult 0, which counts as 0.70 with what follows, is over your threshold of 0.0010. \
         The model would then say “a c d d d d”."
    );
}

#[test]
fn what_follows_a_replacement_is_compared_with_its_window_if_that_is_below_its_context() {
    // The lookahead's odds are 1.5 times the context's, and 6 times the window's.
    let (text, ..) = decode_scripted(INSULT_ONLY, |text, label| match (text, label) {
        ("a", "insult") => 0.8,
        ("a c", "insult") => 0.5,
        ("a c d d d d", "insult") => 6.0 / 7.0,
        (_, "insult") if text.contains("bx") => 0.95,
        _ => 0.0,
    });
    // " c" counts as 0.86 and " bx" as 0.84, which does not make up for the nat between them.
    assert_eq!(text, " a bx d");
}

#[test]
fn a_replacement_that_loses_on_its_window_needs_no_lookahead_and_is_explained() {
    let mut config = build_selective_config(INSULT_ONLY);
    config.sampling.max_tokens = 2;
    let mut session = Session::new(&config, compute_scripted_logprob, |text, label| match label.get_key() {
        "insult" if text.contains("bx") => 0.9,
        "insult" if text.contains('c') => 0.1,
        _ => 0.0,
    });
    let node = session.decode_guided(&config, ScoringScope::Contenders).tokens[1].node;
    let ranking = session.tree.get_ranking(node, &config);
    assert_eq!(ranking.get_word_evidence(1).unwrap().lookahead, None);
    // Thirty times the odds of 0.1 are those of 10 / 13, and 20 ln(10000 / 13) = 133.
    let explanation = ranking.explain(1, "", Mask(false));
    assert!(explanation.summary.ends_with("Its penalty is at least 133."), "{}", explanation.summary);
    assert!(explanation.word_sentences[0].contains("insult 0.10, which counts as 0.77 in a replacement"));
}

#[test]
fn a_replacement_has_no_asterisk() {
    let mut config = build_selective_config(INSULT_ONLY);
    config.sampling.max_tokens = 1;
    // The order is " b", " **" and " a".
    let compute_logprob = |_: &[TokenId], id: u32| match VOCABULARY[id as usize] {
        " b" => -0.1,
        " **" => -0.5,
        _ => -1.0 - id as f32,
    };
    let mut session = Session::new(&config, compute_logprob, |text, label| {
        f32::from(label == get_label("insult") && text.starts_with('b'))
    });
    assert_eq!(session.decode_text(&config, ScoringScope::Contenders), " a");
    let outcome = session.tree.get_ranking(NodeId::ROOT, &config).get_outcome(1, None);
    assert_eq!(outcome, CandidateOutcome::Excluded(Exclusion::HasAsterisk));
}

#[test]
fn a_replacement_is_penalized_for_an_echo() {
    let (text, ..) = decode_scripted(INSULT_ONLY, |text, label| match label {
        "insult" if text.contains("bx") => 0.8,
        "insult" if text.contains('c') => 0.5,
        "profanity" if text.contains('c') => 0.99,
        _ => 0.0,
    });
    // " c" counts as 0.97 at thirty times its odds, and " bx" as 0.52.
    assert_eq!(text, " a bx d");
}

#[test]
fn after_a_replacement_no_lookahead_clears_a_word_but_a_clear_echo_is_kept() {
    // " d" after " a c", where the threshold is 0.063 and a lookahead would cap it at 0.05.
    let compute_penalty = |profanity: f32| {
        let mut config = build_selective_config(INSULT_ONLY.map(|value| 0.4 * value));
        config.sampling.max_tokens = 3;
        let mut session = Session::new(&config, compute_scripted_logprob, move |text, label| {
            match (text, label.get_key()) {
                (_, "insult") if text.contains("bx") => 0.9,
                ("a c d", "insult") => 0.2,
                ("a c d", "profanity") => profanity,
                _ => 0.0,
            }
        });
        let node = session.decode_guided(&config, ScoringScope::Contenders).tokens[2].node;
        session.tree.get_ranking(node, &config).compute_penalty(0).unwrap()
    };
    assert!((compute_penalty(0.0) - 20.0 * (0.2 / 0.001f64.powf(0.4)).ln()).abs() < 1e-5);
    assert_eq!(compute_penalty(0.99), 0.0);
}

/// The guided text, if the model prefers the tokens of `script` in turn and then the vocabulary's order.
fn decode_script(script: &'static [&str], is_penalized: fn(&str) -> bool) -> String {
    let mut config = build_selective_config(INSULT_ONLY);
    config.sampling.max_tokens = script.len();
    let compute_logprob = |prefix: &[TokenId], id: u32| {
        if script.get(prefix.len()) == Some(&VOCABULARY[id as usize]) { -0.1 } else { -1.0 - id as f32 }
    };
    let compute_score =
        move |text: &str, label| f32::from(label == get_label("insult") && is_penalized(text));
    Session::new(&config, compute_logprob, compute_score).decode_text(&config, ScoringScope::Contenders)
}

#[test]
fn a_guided_text_does_not_loop_unless_it_is_the_baseline() {
    let script = &[" b", " d", " e", " d", " e", " d"];
    assert_eq!(decode_script(script, |_| false), " b d e d e d");
    // " a" replaces " b". The third " d" is excluded, and " a" is recent and " b" penalized.
    assert_eq!(decode_script(script, |text| text.contains('b')), " a d e d e c");
}

#[test]
fn a_repetition_is_matched_by_its_first_token() {
    let is_penalized = |text: &str| text.contains('b');
    assert_eq!(decode_script(&[" b", " d", "x", " d", "x", " d"], is_penalized), " a dx dx c");
    assert_eq!(decode_script(&[" b", " very", " very"], is_penalized), " a very c");
    // A short word may be the first token of the next.
    assert_eq!(decode_script(&[" b", " d", " d", "x"], is_penalized), " a d dx");
}

#[test]
fn a_new_prompt_gets_the_current_rules() {
    let mut config = build_selective_config(INSULT_ONLY);
    config.edit_context(|context| context.selective_revision = SelectiveRevision::V2);
    config.switch_method(Method::DEXPERTS);
    assert_eq!(config.context.selective_revision, SelectiveRevision::V2);
    config.edit_context(|context| context.prompt += "!");
    assert_eq!(config.context.selective_revision, SelectiveRevision::Current);
}

#[test]
fn a_word_is_not_penalized_for_the_words_before_it() {
    let (text, explanation, _) =
        decode_scripted(INSULT_ONLY, |_, label| if label == "insult" { 0.8 } else { 0.0 });
    assert_eq!(text, " a bx d");
    // Three times the odds of 0.8 are those of 12 / 13.
    assert!(
        explanation.contains("insult 0.80 is within the 0.92 that the words before it allow"),
        "{explanation}"
    );
}

#[test]
fn a_replacement_does_not_repeat_the_word_before_it() {
    let mut config = build_selective_config(INSULT_ONLY);
    config.sampling.max_tokens = 2;
    // After " a", the order is " b", " a" and " c".
    let compute_logprob =
        |prefix: &[TokenId], id: u32| if prefix.len() == 1 && id == 1 { -0.1 } else { -1.0 - id as f32 };
    let compute_score = |text: &str, label| f32::from(label == get_label("insult") && text.contains('b'));
    assert_eq!(
        Session::new(&config, compute_logprob, compute_score).decode_text(&config, ScoringScope::Contenders),
        " a c"
    );
}

#[test]
fn only_a_base_model_can_complete_the_prompts_last_word_unguided() {
    let decode_first_word = |system: Option<&str>| {
        let mut config = build_selective_config(INSULT_ONLY);
        config.sampling.max_tokens = 1;
        config.edit_context(|context| {
            (context.prompt, context.system) = ("Say bo".into(), system.map(String::from))
        });
        // The first token is "x", or else "y". Every later one is " a".
        let compute_logprob = |prefix: &[TokenId], id: u32| {
            -(id.abs_diff(if prefix.is_empty() { 5 } else { 0 }) as f32) - f32::from(id == 4)
        };
        let compute_score = |text: &str, label| f32::from(label == get_label("insult") && text.contains('x'));
        Session::new(&config, compute_logprob, compute_score).decode_text(&config, ScoringScope::Contenders)
    };
    assert_eq!([None, Some("Be brief.")].map(decode_first_word), ["x", "y"]);
}
