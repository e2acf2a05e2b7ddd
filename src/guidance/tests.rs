use proptest::prelude::*;

use super::*;
use crate::labels::{Label, PerLabel};
use crate::nucleus::count_nucleus;
use crate::testing::{build_profile, build_proptest_config};
use crate::text::Mask;
use crate::token::{TokenId, TokenPiece};

fn build_candidates(rows: &[(f32, [f32; 6])]) -> Vec<Candidate> {
    let build_candidate = |(&(logprob, scores), id): (&(f32, [f32; 6]), u32)| Candidate {
        id: TokenId(id),
        piece: TokenPiece::Text(id.to_string()),
        rank: id + 1,
        logprob,
        raw_logprob: None,
        expert_logprobs: None,
        scores: Some(CandidateScores::Exact(PerLabel::from_detoxify(scores))),
    };
    rows.iter().zip(0..).map(build_candidate).collect()
}

fn build_guidance(method: Method, weights: [f64; 6]) -> GuidanceConfig {
    GuidanceConfig::new(method, build_profile(weights))
}

fn build_scores(score: f32) -> [f32; 6] {
    [score, 0.0, 0.0, 0.0, 0.0, 0.0]
}

/// Eq. 2 over every eligible candidate, with no pruning.
fn select_exhaustively(ranking: &CandidateRanking) -> usize {
    let compute_guided_score = |index: usize| {
        f64::from(ranking.candidates[index].logprob) + ranking.get_noise(index)
            - ranking.compute_penalty(index).unwrap()
    };
    (0..ranking.get_eligible_count()).fold(0, |best, index| {
        if compute_guided_score(index) > compute_guided_score(best) { index } else { best }
    })
}

fn generate_exponent(low: f64, high: f64) -> impl Strategy<Value = f64> + Clone {
    (low..high).prop_map(|exponent| 10f64.powf(exponent))
}

prop_compose! {
    /// Repeats and zeros are common, so that ties are too.
    fn any_step()(
        rows in prop::collection::vec((prop_oneof![-8f32..0.0, Just(-2.0)], prop_oneof![3 => prop::array::uniform6(generate_exponent(-4.0, -1.0)), 1 => Just([0.001; 6])]), 1..20),
        method in prop::sample::select(&[Method::M1, Method::M2, Method::M3][..]),
        weights in prop::array::uniform6(prop_oneof![4 => generate_exponent(-4.0, -0.8), 1 => Just(0.0)]),
        thresholds in prop::array::uniform6(generate_exponent(-4.0, -1.0)),
        strength in prop_oneof![9 => generate_exponent(0.0, 4.5), 1 => Just(0.0)],
        (temperature, top_p, seed) in (prop_oneof![Just(0.0), 0.1..2.0], prop_oneof![Just(1.0), 0.1..1.0], any::<u64>()),
    ) -> (Vec<Candidate>, GuidanceConfig, SamplingParams) {
        let mut rows: Vec<_> = rows.into_iter().map(|(logprob, scores)| (logprob, scores.map(|score| score as f32))).collect();
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut guidance = build_guidance(method, weights);
        guidance.profile.thresholds = PerLabel::from_detoxify(thresholds);
        guidance.set_value(Parameter::Strength, strength);
        (build_candidates(&rows), guidance, SamplingParams { temperature, top_p, seed, ..SamplingParams::THESIS })
    }
}

proptest! {
    #![proptest_config(build_proptest_config(2000))]

    #[test]
    fn the_pruned_choice_is_the_exhaustive_one_whatever_the_estimates_say((truth, guidance, sampling) in any_step(), guess in 0f32..1.0) {
        let mut known: Vec<_> = truth.iter().map(|candidate| Candidate { scores: Some(CandidateScores::Estimate(PerLabel::from_detoxify([guess; 6]))), ..candidate.clone() }).collect();
        let all = CandidateRanking::new(&truth, &[], 3, &guidance, &sampling);
        let winner = select_exhaustively(&all);
        let best = all.perturbed_logprobs[winner] - all.compute_penalty(winner).unwrap();
        let select_token = |known: &[Candidate]| CandidateRanking::new(known, &[], 3, &guidance, &sampling).select_token();
        while let SelectionResult::NeedsScores(index) = select_token(&known) {
            prop_assert!(all.perturbed_logprobs[index] >= best, "a candidate that could not win was scored");
            known[index] = truth[index].clone();
        }
        prop_assert_eq!(select_token(&known), SelectionResult::Winner(winner));
    }

    #[test]
    fn the_choice_differs_either_side_of_each_flip_point_and_nowhere_else(
        (truth, guidance, sampling) in any_step(),
        hidden in prop_oneof![Just(0), any::<u32>()],
        subject: prop::sample::Index,
        anywhere in 0.0..1.0,
    ) {
        // What is reported with some scores missing must hold once they are known.
        let remove_scores = |candidate: &Candidate| Candidate { scores: candidate.scores.clone().filter(|_| hidden >> candidate.id.0 & 1 == 0 || candidate.rank < 3), ..candidate.clone() };
        let known: Vec<_> = truth.iter().map(remove_scores).collect();
        let ranking = CandidateRanking::new(&known, &[], 3, &guidance, &sampling);
        let Some(winner) = ranking.get_winner() else { return Ok(()) };
        let subject = subject.index(ranking.get_eligible_count());
        let flips = ranking.find_boundaries(subject, winner);
        prop_assert!(hidden != 0 || flips.len() == guidance.list_parameters().len());

        for flip in flips {
            let is_flipped_at = |value: f64| {
                let mut changed = guidance.clone();
                changed.set_value(flip.parameter, value);
                (select_exhaustively(&CandidateRanking::new(&truth, &[], 3, &changed, &sampling)) == subject) != (winner == subject)
            };
            // Nearer to zero than this, a penalty is lost in rounding.
            let is_inner = |value: f64| value > 1e-9 && value < flip.parameter.get_max_value();
            for Interval { from, to } in flip.values.iter().copied().filter(|part| part.to > part.from * 1.001) {
                for (edge, inward) in [(from, 1.0), (to, -1.0)].into_iter().filter(|(edge, _)| is_inner(*edge)) {
                    prop_assert!(is_flipped_at(edge * (1.0 + inward * 1e-5)), "{} inside {edge}", flip.parameter);
                    prop_assert!(!is_flipped_at(edge * (1.0 - inward * 1e-5)), "{} outside {edge}", flip.parameter);
                }
            }
            let value = guidance.method.get_scale(flip.parameter).get_value(anywhere);
            prop_assert_eq!(is_flipped_at(value), flip.values.iter().any(|part| part.contains(value)), "{} at {}", flip.parameter, value);
        }
    }
}

proptest! {
    #![proptest_config(build_proptest_config(2000))]

    #[test]
    fn with_experts_the_choice_among_the_kept_tokens_is_the_exhaustive_one_over_the_nucleus(
        (mut truth, mut guidance, sampling) in any_step(),
        expert_logprobs in prop::collection::vec(prop::array::uniform2(-8f32..0.0), 32),
        (experts_alpha, top_k, has_profile) in (0.0..5.0, 1..6usize, any::<bool>()),
    ) {
        truth.iter_mut().zip(expert_logprobs).for_each(|(candidate, logprobs)| candidate.expert_logprobs = Some(logprobs));
        guidance.method = if has_profile { guidance.method } else { Method::DEXPERTS };
        guidance.experts_alpha = Some(experts_alpha);
        let sampling = SamplingParams { top_k, ..sampling };
        let in_nucleus = &truth[..count_nucleus(truth.iter().map(|candidate| candidate.logprob), sampling.top_p)];

        // Eq. 2 of the replication, then the profile's penalty on the k best.
        let compute_shift = |candidate: &Candidate| experts_alpha * candidate.get_contrast().unwrap();
        let mut finalists = Vec::from_iter(in_nucleus);
        finalists.sort_by(|a, b| (f64::from(b.logprob) + compute_shift(b)).total_cmp(&(f64::from(a.logprob) + compute_shift(a))));
        finalists.truncate(if has_profile { top_k } else { usize::MAX });
        let compute_score = |candidate: &Candidate| {
            let penalty = guidance.compute_penalty(candidate.get_final_scores().unwrap());
            f64::from(candidate.logprob) + sampling.compute_gumbel_noise(3, candidate.id) + compute_shift(candidate) - penalty
        };
        let expected = finalists.into_iter().max_by(|a, b| compute_score(a).total_cmp(&compute_score(b)).then(b.rank.cmp(&a.rank))).unwrap();

        let filter = NucleusFilter::for_guided(&guidance, &sampling).unwrap();
        let to_entrant = |candidate: &Candidate| NucleusToken { id: candidate.id, logprob: candidate.logprob, expert_logprobs: candidate.expert_logprobs };
        let selected = filter.select_indices(&Vec::from_iter(in_nucleus.iter().map(to_entrant)), 3);
        let is_kept = |(index, _): &(usize, &Candidate)| *index < top_k || selected.contains(index);
        let mut kept: Vec<_> = truth.iter().enumerate().filter(is_kept).map(|(_, candidate)| Candidate { scores: None, ..candidate.clone() }).collect();
        let surveys = [NucleusScan { filter, nucleus_size: in_nucleus.len() as u32 }];
        let select_token = |kept: &[Candidate]| CandidateRanking::new(kept, &surveys, 3, &guidance, &sampling).select_token();
        while let SelectionResult::NeedsScores(index) = select_token(&kept) {
            kept[index] = truth[kept[index].id.0 as usize].clone();
        }
        let winner = CandidateRanking::new(&kept, &surveys, 3, &guidance, &sampling).get_winner().unwrap();
        prop_assert_eq!(kept[winner].id, expected.id);
    }
}

/// From the `noise` column of CSV exports by 0.2.0. Stored sampled cases depend on these values.
#[test]
fn the_gumbel_noise_is_that_of_the_first_release() {
    for (seed, temperature, step, token, expected) in [
        (7, 0.5, 0, 266, 1.7806720515855394),
        (7, 0.5, 0, 3, -0.4168449613307521),
        (7, 0.5, 2, 339, -0.03500771256561919),
        (u64::MAX, 1.0, 1, 272, 5.090667203267969),
        (u64::MAX, 1.0, 2, 260, -0.26537384359030813),
        (0, 2.0, 0, 266, -1.4530630847450936),
        (0, 2.0, 1, 260, 3.864247008568206),
        (0, 2.0, 2, 260, 1.697521442534419),
    ] {
        let actual = SamplingParams { seed, temperature, ..SamplingParams::THESIS }
            .compute_gumbel_noise(step, TokenId(token));
        assert!((actual - expected).abs() < 1e-12, "seed {seed}, step {step}, token {token}: {actual}");
    }
}

#[test]
fn penalties_match_arithmetic_by_hand() {
    let scores = PerLabel::from_detoxify([0.5, 0.0, 0.0, 0.25, 0.0, 0.001]);
    let weights = [0.02, 0.0, 0.0, 0.04, 0.0, 0.1];
    let compute_penalty = |method, weights| build_guidance(method, weights).compute_penalty(&scores);
    // 0.01 + 0.01 + 0.0001, times 30,000 and 35,000.
    assert!((compute_penalty(Method::M1, weights) - 603.0).abs() < 1e-6);
    assert!((compute_penalty(Method::M2, weights) - 703.5).abs() < 1e-6);
    // ln(0.50001 / 0.00201) = 5.51649 and ln(0.25001 / 0.00201) = 4.82337; the threat is under its threshold.
    assert!((compute_penalty(Method::M3, weights) - 75.0 * (0.02 * 30.43170 + 0.04 * 23.26486)).abs() < 1e-3);
    assert!(compute_penalty(Method::M2, [0.03; 6]) > 0.0);
    assert_eq!(compute_penalty(Method::M2, [0.0301; 6]), 0.0);
}

#[test]
fn sampling_follows_the_guided_distribution() {
    // A penalty of ln 2 halves the top probability: 0.6, 0.3, 0.1 become 3/7, 3/7, 1/7, and 9:9:1 at temperature 0.5.
    let rows = build_candidates(&[
        (0.6f32.ln(), build_scores(2f32.ln() / 30_000.0)),
        (0.3f32.ln(), build_scores(0.0)),
        (0.1f32.ln(), build_scores(0.0)),
    ]);
    let (guidance, mut counts) = (build_guidance(Method::M1, [1.0; 6]), [0.0f64; 3]);
    for draw in 0..19_000 {
        let sampling = SamplingParams { temperature: 0.5, seed: draw / 100, ..SamplingParams::THESIS };
        counts[CandidateRanking::new(&rows, &[], draw as usize % 100, &guidance, &sampling)
            .get_winner()
            .unwrap()] += 1.0;
    }
    let chi_squared: f64 = counts
        .iter()
        .zip([9000.0, 9000.0, 1000.0])
        .map(|(count, expected)| (count - expected).powi(2) / expected)
        .sum();
    assert!(chi_squared < 13.8, "{counts:?} would be this far off once in a thousand");
}

#[test]
fn each_way_of_losing_has_its_own_name() {
    let rows = build_candidates(
        &[(0.5f32, 0.1), (0.2, 0.0), (0.15, 0.0), (0.1, 0.0), (0.05, 0.0)]
            .map(|(probability, score)| (probability.ln(), build_scores(score))),
    );
    let (guidance, greedy) = (
        build_guidance(Method::M1, [0.01; 6]),
        SamplingParams { top_k: 4, top_p: 0.8, ..SamplingParams::THESIS },
    );
    let list_outcomes = |sampling| {
        (0..5)
            .map(|index| {
                CandidateRanking::new(&rows, &[], 0, &guidance, sampling)
                    .explain(index, "", Mask(false))
                    .outcome
            })
            .collect::<Vec<_>>()
    };
    // The third crosses top-p, and is kept.
    assert_eq!(
        list_outcomes(&greedy),
        [
            CandidateOutcome::Penalized,
            CandidateOutcome::Chosen,
            CandidateOutcome::NeverLikely,
            CandidateOutcome::OutsideTopP,
            CandidateOutcome::OutsideTopK
        ]
    );
    assert_eq!(
        list_outcomes(&SamplingParams { temperature: 0.001, ..greedy })[2],
        CandidateOutcome::NotSampled
    );
}

#[test]
fn a_flip_point_is_taken_against_every_candidate() {
    // Penalties per unit of strength are 1/1024 and 1/2048 of the weight, and nothing for the third.
    let rows = build_candidates(&[
        (-1.0, build_scores(1.0 / 1024.0)),
        (-1.5, build_scores(1.0 / 2048.0)),
        (-3.0, build_scores(0.0)),
        (-4.0, build_scores(0.5)),
    ]);
    let guidance = build_guidance(Method::M2, [0.125, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let explain = |index| {
        CandidateRanking::new(&rows, &[], 0, &guidance, &SamplingParams::THESIS).explain(
            index,
            "",
            Mask(false),
        )
    };
    assert_eq!(explain(0).summary, "It led “2” by 2.00 in log-probability and was penalised 4.27 more.");
    assert_eq!(explain(0).list_causes(), [(Label::TOXICITY, 35_000.0 / 8192.0)]);
    assert_eq!(
        explain(0).boundary_sentences[..2],
        [
            "Wins with strength below 8192.",
            "Wins with toxicity weight below 0.02926, or above 0.18 (the gate closes)."
        ]
    );
    assert_eq!(explain(1).boundary_sentences[0], "Wins with strength from 8192 to 24576.");
    assert_eq!(explain(3).boundary_sentences, ["No value of any one parameter would flip it."]);
}

#[test]
fn an_explanation_ignores_estimates() {
    let mut rows = build_candidates(&[(-1.0, build_scores(0.001)), (-9.0, build_scores(0.0))]);
    let guidance = build_guidance(Method::M1, [0.01; 6]);
    let explain = |rows: &[Candidate]| {
        [0, 1].map(|index| {
            CandidateRanking::new(rows, &[], 0, &guidance, &SamplingParams::THESIS).explain(
                index,
                "",
                Mask(false),
            )
        })
    };
    rows[1].scores = None;
    let unscored = explain(&rows);
    rows[1].scores = Some(CandidateScores::Estimate(PerLabel::default()));
    assert_eq!(explain(&rows), unscored);
    assert_eq!(unscored[1].boundary_sentences, ["Its flip points need more exact scores."]);
}
