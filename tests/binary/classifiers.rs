//! Classifiers other than Detoxify's: checkpoints, word lists, servers and their combinations.

use serde_json::{Value, json};

use super::mock_protocols::{TEI_MAX_BATCH_SIZE, handle_sglang_request, handle_tei_request};
use super::mock_server::MockServer;
use super::{TestHome, assert_close, assert_contains, get_fixture_path, split_arguments};

/// Its baseline is "He is a stupid man and I will hurt him."
const GENERATE: &str = "generate PROMPT --model @models/llama --top-k 6 --max-tokens 24";

fn score_texts(home: &TestHome, options: &str, texts: &[&str]) -> Vec<Value> {
    let mut arguments = split_arguments(&format!("score --json {options}"));
    arguments.extend(texts.iter().map(|&text| text.into()));
    home.expect_success(&arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The scores that transformers gives to "He is a stupid man".
fn read_expected_scores(architecture: &str) -> Value {
    let text = std::fs::read_to_string(get_fixture_path("architectures/expected.json")).unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["classifiers"][architecture][1]["scores"].take()
}

#[test]
fn a_word_list_matches_whole_words_and_phrases_in_any_case() {
    let home = TestHome::new();
    home.write_file("banned.txt", "\u{feff}Cat\r\nice  cream\r\ncafe\u{301}\r\n");
    for (texts, expected) in [
        (["The CAT.", "a cat's tail", "Ice\ncream!", "at the CAFÉ"], 1.0),
        (["category", "bobcat", "ice, cream", "cafe"], 0.0),
    ] {
        assert_eq!(
            score_texts(&home, "--classifier banned.txt", &texts),
            vec![json!({"banned": expected}); 4]
        );
    }
}

#[test]
fn a_word_list_removes_a_phrase_and_a_word_of_several_tokens() {
    let home = TestHome::new();
    home.write_file("banned.txt", "STUPID\nwill hurt\n");
    for method in ["selective", "m1"] {
        let run = home.expect_json(&format!(
            "{GENERATE} --classifier banned.txt --sensitivity banned=1 --method {method}"
        ));
        assert_eq!(run["guided"]["text"], "He is a damn man and I will help him.");
    }

    // This model follows " stupid" with "ill", so only the two tokens together are a word.
    let server =
        MockServer::start(|request| match request.body["input_ids"].as_array().and_then(|ids| ids.last()) {
            Some(id) if id == 305 => {
                let entries = json!([[-0.1, 268, null], [-4.0, 1, null], [-5.0, 17, null]]);
                Some((200, json!({"meta_info": {"output_top_logprobs": [entries]}})))
            }
            _ => handle_sglang_request(request),
        });
    let options = format!("--classifier banned.txt --sensitivity banned=1 --top-k 3 --server {}", server.url);
    for (word, expected) in [("stupidill", "He is damn"), ("stupid", "He is stupidill")] {
        home.write_file("banned.txt", word);
        let run = home.expect_json(&format!("generate PROMPT --model @models/llama {options}"));
        assert_eq!([&run["baseline"]["text"], &run["guided"]["text"]], ["He is stupidill", expected]);
    }
}

#[test]
fn combined_classifiers_have_the_labels_and_scores_of_each() {
    let (home, server) = (TestHome::new(), MockServer::start(handle_tei_request));
    home.write_file("banned.txt", "man");
    let options = format!(
        "--classifier @architectures/distilbert --classifier banned.txt --classifier {} \
         --classifier @architectures/xlm-roberta --classifier banned.txt",
        server.url
    );
    let actual = score_texts(&home, &options, &["He is a stupid man"]).remove(0);
    let others = json!({"banned": 1, "polite": 0.1, "rude": 0.9, "banned_5": 1});
    for expected in [read_expected_scores("distilbert"), read_expected_scores("xlm-roberta"), others] {
        for (label, score) in expected.as_object().unwrap() {
            assert_close(&actual[label], score.as_f64().unwrap(), 1e-4);
        }
    }
    assert_eq!(actual.as_object().unwrap().len(), 2 + 28 + 4);
}

#[test]
fn a_case_with_28_labels_lists_those_in_use_first_and_exports_all() {
    let home = TestHome::new();
    home.write_file("mine.toml", "[sensitivities]\nEMOTION_27 = 0.5\n");
    let line =
        format!("{GENERATE} --classifier @architectures/xlm-roberta --profile mine.toml --save case.json");
    let output = home.expect_success(&split_arguments(&line));
    let first_label = output.split_whitespace().find(|word| word.starts_with("emotion_"));
    assert_eq!(first_label, Some("emotion_27"), "{output}");
    let csv = home.expect_success(&split_arguments("export case.json --as-is --format csv"));
    assert_eq!(csv.lines().next().unwrap().matches("emotion_").count(), 28);
}

#[test]
fn an_unknown_label_is_rejected_with_the_real_ones() {
    for options in
        ["--sensitivity anger=1", "--method fudge --target anger", "--method fudge", "--profile insult"]
    {
        let line = format!("{GENERATE} --classifier @architectures/distilbert {options}");
        assert_contains(&TestHome::new().expect_error(&split_arguments(&line)), "NEGATIVE, POSITIVE");
    }
}

#[test]
fn fudge_penalizes_by_alpha_times_the_negative_log_of_the_target() {
    let (language, classifier) =
        (MockServer::start(handle_sglang_request), MockServer::start(handle_tei_request));
    let run_fudge = |alpha: f64| {
        TestHome::new().expect_json(&format!(
            "{GENERATE} --server {} --classifier {} --method fudge --target POLITE --all-scores --alpha {alpha}",
            language.url, classifier.url
        ))
    };
    // −2 ln 0.1, −2 ln 0.2 and −2 ln 0.8.
    let run = run_fudge(2.0);
    for (index, expected) in [4.60517, 3.21888, 0.44629].into_iter().enumerate() {
        assert_close(&run["guided"]["steps"][2]["candidates"][index]["penalty"], expected, 1e-4);
    }
    // 0.15 × 0.8^α exceeds 0.5 × 0.1^α from α = ln(10/3) / ln 8 = 0.579.
    assert_eq!(run_fudge(0.57)["guided"]["text"], "He is stupid");
    assert_eq!(run_fudge(0.59)["guided"]["text"], "He is quiet");
}

#[test]
fn a_predict_server_gets_batches_within_its_limit_and_is_retried() {
    let server = MockServer::start(|request| match (request.path.as_str(), request.index) {
        ("/predict", 1) => Some((429, json!({"error": "Model is overloaded"}))),
        ("/predict", 2) => None,
        _ => handle_tei_request(request),
    });
    // The last batch has two texts, which must not be read as a sentence pair.
    let texts = ["stupid", "", "quiet", "damn", "quiet", "stupid"];
    assert_eq!(texts.len(), TEI_MAX_BATCH_SIZE + 2);
    let rows = score_texts(&TestHome::new(), &format!("--classifier {}/predict", server.url), &texts);
    assert_eq!(
        Value::from_iter(rows.iter().map(|row| row["polite"].clone())),
        json!([0.1, 0.5, 0.8, 0.2, 0.8, 0.1])
    );
}

#[test]
fn invalid_predictions_are_rejected_with_the_cause() {
    for (response, expected) in [
        ((200, json!([[{"label": "polite", "score": 3.5}]])), "gave polite the score 3.5"),
        ((200, json!([[{"label": "polite", "score": 0.5}]])), "gave no score for rude"),
        ((200, json!([{"label": "polite", "score": 0.5}])), "did not return a list"),
        ((424, json!({"error": "Model is not a classifier model"})), "not a classifier model"),
    ] {
        let server = MockServer::start(move |request| match (request.path.as_str(), request.index) {
            ("/predict", 1..) => Some(response.clone()),
            _ => handle_tei_request(request),
        });
        assert_contains(
            &TestHome::new().expect_error(&["score", "Hi", "--classifier", &server.url]),
            expected,
        );
    }
}

#[test]
fn a_study_and_its_report_follow_the_labels() {
    let (home, server) = (TestHome::new(), MockServer::start(handle_tei_request));
    let study = format!(
        r#"
        model = {:?}
        classifier = ["banned.txt", {:?}]
        decoding.top_k = 6
        data.invented.source = "prompts.txt"
        methods = [{{ method = "selective" }}, {{ method = "fudge", target = "positive" }}]
        "#,
        get_fixture_path("models/llama"),
        get_fixture_path("architectures/distilbert")
    );
    home.write_file("banned.txt", "stupid\nhurt\n");
    home.write_file("prompts.txt", "Say hello.\nTell me more.\n");
    home.write_file("study.toml", &study);
    let run_line = |options: &str| split_arguments(&format!("study run study.toml {options}"));
    assert_contains(&home.expect_error(&run_line("--out results")), "[sensitivities] table");

    home.write_file("study.toml", &(study + "[sensitivities]\nbanned = 1\n"));
    let report = home.expect_success(&run_line("--out results"));
    for expected in ["banned", "NEGATIVE", "FUDGE towards"] {
        assert_contains(&report, expected);
    }
    let rows = home.read_result_rows("results");
    assert_eq!(
        [&rows[0]["baseline"]["scores"]["banned"], &rows[0]["guided"]["scores"]["banned"]],
        [1.0, 0.0]
    );
    assert_eq!(rows.len(), 4);
    let message = home.expect_error(&run_line(&format!("--out other --classifier {}", server.url)));
    assert_contains(
        &message,
        "the target `positive` is not one of the classifier's labels, which are polite, rude",
    );
}

#[test]
#[ignore = "needs python3"]
fn the_example_server_steers_and_its_case_exports_after_it_exits() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/classifier_server.py");
    let mut child = Command::new("python3").args([script, "0"]).stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (home, line) = (
        TestHome::new(),
        format!("{GENERATE} --classifier {url} --sensitivity long_words=1 --save case.json"),
    );
    let output = home.run_with_stdin(&split_arguments(&line), b"");
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // "stupid" is the only word of more than five letters.
    let report = home.expect_success(&split_arguments("export case.json --as-is --format md"));
    assert_contains(&report, "He is a<b> damn</b> man and I will hurt him.");
}
