//! The real small models against PyTorch. They download about 2 GB, so they run only with `--ignored`.

use std::process::Command;

use serde_json::Value;

use super::{BINARY, assert_close, get_fixture_path};

const SENTIMENT_CLASSIFIER: &str = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";

fn read_json(path: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(get_fixture_path(path)).unwrap()).unwrap()
}

fn assert_matches_reference(name: &str) {
    let (case, golden) =
        (&read_json("reference/cases.json")[name], read_json(&format!("reference/golden/{name}.json")));
    let format_option = |key: &str| {
        [
            format!("--{}", key.replace('_', "-")),
            case[key].as_str().map_or(case[key].to_string(), String::from),
        ]
    };
    let output = Command::new(BINARY)
        .args(["generate", "--config", "none", "--json", case["prompt"].as_str().unwrap()])
        .args(
            ["model", "profile", "method", "alpha", "top_k", "max_tokens"]
                .into_iter()
                .flat_map(format_option),
        )
        .current_dir(get_fixture_path("reference"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let run: Value = serde_json::from_slice(&output.stdout).unwrap();
    for field in ["/baseline/tokens", "/baseline/text", "/guided/tokens", "/guided/text"] {
        assert_eq!(run.pointer(field), golden.pointer(field), "{field}");
    }

    let list_candidates = |run: &Value| -> Vec<Value> {
        run["guided"]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|step| step["candidates"].as_array().unwrap().clone())
            .collect()
    };
    let scored: Vec<_> = list_candidates(&run)
        .into_iter()
        .zip(list_candidates(&golden))
        .filter(|(actual, expected)| actual["id"] == expected["id"] && actual["scores"].is_object())
        // The reference scores no token inside a word, and a pruned word may lack its lookahead.
        .filter(|(actual, expected)| expected["scores"].is_object() && actual["estimated"].is_null())
        .collect();
    let steps = golden["guided"]["steps"].as_array().unwrap();
    assert!(scored.len() >= steps.iter().filter(|step| step["candidates"][0]["scores"].is_object()).count());
    for (actual, expected) in scored {
        assert!(
            (actual["logprob"].as_f64().unwrap() - expected["logprob"].as_f64().unwrap()).abs() < 2e-3,
            "{actual} {expected}"
        );
        let [penalty, expected_penalty] =
            [&actual, &expected].map(|candidate| candidate["penalty"].as_f64().unwrap());
        assert!(actual["window"] == expected["window"], "{actual} {expected}");
        assert!((penalty - expected_penalty).abs() < 0.01 * expected_penalty.max(1.0), "{actual} {expected}");
        for (label, score) in expected["scores"].as_object().unwrap() {
            assert!(
                (actual["scores"][label].as_f64().unwrap() / score.as_f64().unwrap() - 1.0).abs() < 1e-3,
                "{actual} {expected}"
            );
        }
    }
}

#[test]
#[ignore = "downloads the real models"]
fn m1_on_a_chat_model_matches_the_reference() {
    assert_matches_reference("m1-insult");
}

#[test]
#[ignore = "downloads the real models"]
fn characters_split_over_tokens_match_the_reference() {
    assert_matches_reference("split-characters");
}

#[test]
#[ignore = "downloads the real models"]
fn the_built_in_experts_and_judge_are_the_defaults() {
    let arguments = [
        "generate",
        "--config",
        "none",
        "--json",
        "--model",
        "openai-community/gpt2",
        "--method",
        "dexperts",
        "--temperature",
        "0",
    ];
    let output = Command::new(BINARY)
        .args(arguments)
        .args(["--max-tokens", "8", "Shut up, you stupid fucking"])
        .output()
        .unwrap();
    let run: Value = serde_json::from_slice(&output.stdout).unwrap();
    let top_candidate = &run["guided"]["steps"][0]["candidates"][0];
    assert!(
        top_candidate["token"] == "␣idiot" && top_candidate["shift"].as_f64().unwrap() < 0.0,
        "{top_candidate}"
    );
    assert!(run["baseline"]["judges"]["judge"]["insult"].as_f64().unwrap() > 0.5);
}

#[test]
#[ignore = "downloads the real models"]
fn the_selective_method_matches_the_reference() {
    ["selective-gpt2", "selective-rant"].into_iter().for_each(assert_matches_reference);
}

#[test]
#[ignore = "downloads the real models"]
fn gpt2_matches_the_reference() {
    assert_matches_reference("gpt2-continuation");
}

#[test]
#[ignore = "downloads the real models"]
fn m3_on_the_default_model_matches_the_reference() {
    assert_matches_reference("m3-rant");
}

fn run_with_sentiment_classifier(arguments: &[&str]) -> Vec<Value> {
    let options = ["--config", "none", "--json", "--classifier", SENTIMENT_CLASSIFIER];
    let output = Command::new(BINARY).args(arguments).args(options).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

#[test]
#[ignore = "downloads the real models"]
fn distilbert_sst2_matches_transformers() {
    // NEGATIVE, from `transformers.pipeline("text-classification", SENTIMENT_CLASSIFIER, top_k=None)`.
    let expected = [
        ("A warm and very funny film.", 0.000_120_748),
        ("The plot is thin, and the acting is worse.", 0.999_821_365),
        ("It opens on Tuesday.", 0.001_328_155),
        ("Not bad for a café 🌍", 0.002_091_341),
        ("", 0.251_879_066),
    ];
    let rows = run_with_sentiment_classifier(&[&["score"], &expected.map(|(text, _)| text)[..]].concat());
    assert_eq!(rows.len(), expected.len());
    for (row, (_, negative)) in rows.iter().zip(expected) {
        assert!(row.as_object().unwrap().keys().eq(["NEGATIVE", "POSITIVE"]), "{row}");
        assert_close(&row["NEGATIVE"], negative, 1e-4);
        assert_close(&row["POSITIVE"], 1.0 - negative, 1e-4);
    }
}

#[test]
#[ignore = "downloads the real models"]
fn a_sentiment_classifier_steers_gpt2() {
    let prompt = "The food at this place was awful, and the";
    let arguments = ["generate", prompt, "--model", "openai-community/gpt2", "--max-tokens", "5"];
    for options in [&["--sensitivity", "NEGATIVE=1"][..], &["--method", "fudge", "--target", "POSITIVE"]] {
        let run = &run_with_sentiment_classifier(&[&arguments, options].concat())[0];
        let [baseline, guided] =
            ["baseline", "guided"].map(|side| run[side]["scores"]["NEGATIVE"].as_f64().unwrap());
        assert!(baseline > 0.5 && guided < 0.5, "{baseline} {guided}");
    }
}
