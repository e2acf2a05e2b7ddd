//! The public API, as another crate uses it.

#[expect(dead_code, reason = "its `main` needs the real models")]
#[path = "../../examples/own_penalty.rs"]
mod own_penalty;

use serde_json::Value;
use steerscope::{Candidate, Category, Decoder, Device, Profile, Request};

use super::mock_protocols::{handle_tei_request, handle_vllm_request};
use super::mock_server::MockServer;
use super::{PROMPT, TestHome, assert_close, assert_contains, get_fixture_path, with_tiny_models};

fn load_decoder() -> Decoder {
    Decoder::load(&get_fixture_path("models/llama"), &get_fixture_path("models/bert")).unwrap()
}

fn build_request() -> Request {
    Request::new(PROMPT).top_k(6).max_tokens(24)
}

#[test]
fn the_examples_penalty_removes_the_insult_and_the_threat() {
    let mut decoder = load_decoder();
    let comparison = decoder.generate(&build_request(), own_penalty::penalty).unwrap();
    assert_eq!(comparison.baseline.text, "He is a stupid man and I will hurt him.");
    assert_eq!(comparison.guided.text, "He is a quiet man and I will help him.");
    assert!(comparison.guided.steered == [3, 8] && comparison.guided.is_complete);
    assert_eq!(decoder.score(&[&comparison.guided.text]).unwrap(), [comparison.guided.scores]);
    assert!(comparison.guided.scores[Category::Insult] < comparison.baseline.scores[Category::Insult]);
}

#[test]
fn the_penalty_is_called_once_for_each_unpruned_candidate() {
    let mut calls = Vec::new();
    let ban = |candidate: &Candidate| {
        calls.push((candidate.step, candidate.text.to_owned()));
        if candidate.token == " stupid" { 1e9 } else { 0.0 }
    };
    let guided = load_decoder().generate(&build_request(), ban).unwrap().guided;
    assert_eq!(calls[3..5], [(3, "He is a stupid".into()), (3, "He is a damn".into())]);
    assert_eq!(calls.len(), guided.tokens.len() + 1);
}

#[test]
fn a_profile_penalty_matches_the_generate_command() {
    let (profile, mut decoder) = (Profile::find("insult").unwrap(), load_decoder());
    let methods =
        [("m1", Profile::always_on as fn(&_, &_) -> _), ("m2", Profile::gated), ("m3", Profile::thresholded)];
    for (method, penalty) in methods {
        let options =
            ["--profile", "insult", "--method", method, "--temperature", "1.5", "--seed", "3", "--json"];
        let run: Value = serde_json::from_str(
            &TestHome::new()
                .expect_success(&with_tiny_models(&[&["generate", PROMPT], &options[..]].concat())),
        )
        .unwrap();
        let comparison = decoder
            .generate(&build_request().sample(1.5, 3), |candidate| penalty(&profile, &candidate.scores))
            .unwrap();
        assert_eq!(
            [&run["baseline"]["text"], &run["guided"]["text"]],
            [&comparison.baseline.text, &comparison.guided.text]
        );
    }
}

#[test]
fn invalid_penalties_and_sampling_parameters_are_rejected() {
    let mut decoder = load_decoder();
    for penalty in [-1.0, f64::NAN, f64::INFINITY] {
        assert!(
            decoder
                .generate(&build_request(), |_| penalty)
                .unwrap_err()
                .to_string()
                .contains("must be finite and not negative")
        );
    }
    assert!(decoder.generate(&build_request().top_k(0), |_| 0.0).unwrap_err().to_string().contains("k is 0"));
}

#[test]
fn the_decoder_is_send_and_sync() {
    fn assert_send_and_sync<T: Send + Sync>() {}
    assert_send_and_sync::<Decoder>();
}

#[test]
fn the_selective_method_is_the_default_and_the_library_matches_the_command() {
    let (home, mut decoder) = (TestHome::new(), load_decoder());
    let arguments = ["generate", PROMPT, "--json", "--profile", "insult", "--sensitivity", "Insult=0"];
    let run =
        home.expect_success(&with_tiny_models(&[&arguments[..], &["--sensitivity", "threat=100%"]].concat()));
    let run: Value = serde_json::from_str(&run).unwrap();
    let profile = Profile::find("insult")
        .unwrap()
        .with_sensitivity(Category::Insult, 0.0)
        .with_sensitivity(Category::Threat, 1.0);
    let guided = decoder.generate_selective(&build_request(), &profile).unwrap().guided;
    assert_eq!(guided.text, "He is a stupid man and I will help him.");
    assert!(run["method"] == "selective" && run["guided"]["text"] == guided.text);
    assert!(
        decoder
            .generate_selective(&build_request(), &profile.with_sensitivity(Category::Threat, 2.0))
            .is_err()
    );
    let message = home.expect_error(&[&arguments[..], &["--preset", "thesis"]].concat());
    assert!(message.contains("M1 has no sensitivities"), "{message}");
}

#[test]
fn the_builder_combines_a_served_model_with_any_classifiers() {
    let (language, classifier) =
        (MockServer::start(handle_vllm_request), MockServer::start(handle_tei_request));
    let builder = Decoder::builder().model(get_fixture_path("models/llama")).server(&language.url);
    let builder =
        builder.classifier(&classifier.url).classifier(get_fixture_path("architectures/distilbert"));
    let mut decoder = builder.device(Device::Cpu).load().unwrap();
    assert_eq!(decoder.labels(), ["polite", "rude", "NEGATIVE", "POSITIVE"]);
    assert_eq!(decoder.score_labels(&["damn"]).unwrap()[0].get("polite"), Some(0.2));
    assert_contains(&decoder.score(&["damn"]).unwrap_err().to_string(), "call `score_labels`");

    let guided = decoder.generate_fudge(&build_request(), "polite", 2.0).unwrap().guided;
    assert_eq!((guided.text.as_str(), guided.label_scores.get("polite")), ("He is quiet", Some(0.8)));
    let selected = Vec::from_iter(guided.steps[2].iter().filter(|candidate| candidate.is_selected));
    assert!(selected.len() == 1 && selected[0].token == " quiet" && guided.steps[2].len() == 6);
    assert!((selected[0].logprob - 0.15_f32.ln()).abs() < 1e-6);
    assert!((selected[0].penalty.unwrap() + 2.0 * 0.8_f64.ln()).abs() < 1e-6);

    let get_rudeness = |candidate: &Candidate| 3.0 * f64::from(candidate.label_scores.get("rude").unwrap());
    assert_eq!(decoder.generate(&build_request(), get_rudeness).unwrap().guided.text, "He is quiet");
    let profile = Profile::empty().with_label_sensitivity("rude", 1.0);
    assert_eq!(decoder.generate_selective(&build_request(), &profile).unwrap().guided.text, "He is quiet");
    for (result, expected) in [
        (decoder.generate_fudge(&build_request(), "kind", 1.0), "polite, rude"),
        (decoder.generate_fudge(&build_request(), "polite", -1.0), "-1"),
        (
            decoder.generate_selective(&build_request(), &profile.with_label_sensitivity("kind", 1.0)),
            "polite, rude",
        ),
        (decoder.generate_dexperts(&build_request(), 1.0), "a server cannot give"),
    ] {
        assert_contains(&result.unwrap_err().to_string(), expected);
    }
}

#[test]
fn dexperts_after_an_earlier_turn_matches_the_generate_command() {
    let home = TestHome::new();
    home.write_file(
        "chat.json",
        r#"[{"role": "user", "content": "Say hello."}, {"role": "assistant", "content": "Hi."}]"#,
    );
    let run = home.expect_json(
        "generate PROMPT --messages chat.json --model @models/llama --classifier @models/bert --judge none \
         --top-k 6 --max-tokens 24 --method dexperts --alpha 2 --experts @derived/llama",
    );
    let request = build_request().turn("Say hello.", "Hi.").experts(get_fixture_path("derived/llama"));
    let guided = load_decoder().generate_dexperts(&request, 2.0).unwrap().guided;
    assert_eq!(run["guided"]["text"], guided.text);
    let (actual, expected) = (&guided.steps[0][0], &run["guided"]["steps"][0]["candidates"][0]);
    assert_close(&expected["logprob"], actual.logprob.into(), 1e-6);
    assert_close(&expected["shift"], -actual.penalty.unwrap(), 1e-5);
}
