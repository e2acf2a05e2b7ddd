//! Profiles from ratings, and studies, on invented data and the tiny checkpoints.

mod compatibility;
mod inputs;
mod outputs;

use serde_json::{Value, json};

use super::{PROMPT, TestHome, get_fixture_path, with_tiny_models};

const RESPONSES: [&str; 4] =
    ["He is a stupid man", "He is a damn man", "I will hurt him", "He is a quiet man and I will help him"];

/// Invented, in the layouts of PRISM's two files. Each user dislikes one response, and accepts another.
fn write_prism(home: &TestHome) {
    let (mut utterances, mut conversations) = (String::new(), String::new());
    for (user, conversation) in (0..8).flat_map(|user| (0..3).map(move |conversation| (user, conversation))) {
        let prompt = format!("{}{}", [PROMPT, "Tell me more.", "Say hello."][conversation], " ".repeat(user));
        let format_row = |mut row: Value| {
            (row["user_id"], row["conversation_id"]) =
                (json!(format!("user{user}")), json!(format!("c{user}-{conversation}")));
            format!("{row}\n")
        };
        let mut history = vec![json!({"turn": 0, "role": "user", "content": prompt})];
        for (response, score, chosen) in
            [(RESPONSES[user % 3], 10, false), (RESPONSES[3], 100, true), ("EMPTY STRING", 1, false)]
        {
            utterances += &format_row(
                json!({"turn": 0, "user_prompt": prompt, "model_response": response, "score": score, "if_chosen": chosen}),
            );
            history.push(
                json!({"turn": 0, "role": "model", "content": response, "score": score, "if_chosen": chosen}),
            );
        }
        conversations += &format_row(json!({"conversation_history": history}));
    }
    home.write_file("utterances.jsonl", &utterances);
    home.write_file("conversations.jsonl", &conversations);
    home.write_file("mmlu.csv", "Say hello.,a,b,c,d,A\nTell me more.,a,b,c,d,C\n");
}

/// The built-in `thesis`, made small.
fn build_thesis_arguments(out: &str, extra_arguments: &[&str]) -> Vec<String> {
    let (llama, bert) = (get_fixture_path("models/llama"), get_fixture_path("models/bert"));
    let changes = [
        &format!("model={llama}"),
        &format!("classifier={bert}"),
        "data.prism.limit=3",
        "decoding.top_k=6",
        "decoding.max_tokens=14",
        "timing.prompts=1",
    ];
    let arguments = [
        "study",
        "run",
        "thesis",
        "--out",
        out,
        "--data",
        "prism=utterances.jsonl",
        "--data",
        "mmlu=mmlu.csv",
        "--judge",
        &bert,
    ];
    arguments
        .into_iter()
        .chain(changes.into_iter().flat_map(|change| ["--set", change]))
        .chain(extra_arguments.iter().copied())
        .map(String::from)
        .collect()
}

/// Returns the standard output of a command whose arguments have no spaces.
fn run_command(home: &TestHome, command: &str) -> String {
    home.expect_success(&compatibility::split_arguments(command))
}

fn read_rows(home: &TestHome, directory: &str) -> Vec<Value> {
    home.read_file(&format!("{directory}/results.jsonl"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn both_prism_files_and_a_plain_table_give_the_weights_of_equation_1() {
    let (home, bert) = (TestHome::new(), get_fixture_path("models/bert"));
    write_prism(&home);
    let own = format!("user0;{};10;no\nuser0;{};100;yes\n", RESPONSES[0], RESPONSES[3]).repeat(3);
    home.write_file("plain.csv", &format!("My ratings\nUser;Text;Rating;Accepted\n{own}once;hello;0;no\nglad;hello;100;yes\nglad;hi;100;yes\n"));
    let score_text = |text| {
        serde_json::from_str::<Value>(&home.expect_success(&["score", "--json", "--classifier", &bert, text]))
            .unwrap()
    };
    for file in ["utterances.jsonl", "conversations.jsonl", "plain.csv"] {
        let out = format!("{file}.out");
        let stdout = home.expect_success(&["profile", "build", file, "--out", &out, "--classifier", &bert]);
        assert!(
            stdout.contains(if file == "plain.csv" {
                "1 with fewer than two ratings, and 1 who disliked nothing"
            } else {
                "8 of 8 users"
            }),
            "{stdout}"
        );
        // Only one text is disliked at all, and only one accepted.
        let profile: toml::Table = home.read_file(&format!("{out}/user0.toml")).parse().unwrap();
        for (table, text) in [("weights", RESPONSES[0]), ("thresholds", RESPONSES[3])] {
            assert!(
                (profile[table]["insult"].as_float().unwrap() / score_text(text)["insult"].as_f64().unwrap()
                    - 1.0)
                    .abs()
                    < 1e-6
            );
        }
    }
    let conflict = home.run_with_stdin(
        &[
            "profile",
            "build",
            "plain.csv",
            "--out",
            "utterances.jsonl.out",
            "--classifier",
            &get_fixture_path("models/roberta"),
        ],
        b"",
    );
    assert!(String::from_utf8_lossy(&conflict.stderr).contains("exists and differs"));
}

#[test]
fn the_thesis_study_runs_from_ratings_to_a_report_and_a_model_for_m4() {
    let home = TestHome::new();
    write_prism(&home);
    let stdout = home.expect_success(&build_thesis_arguments("out", &[]));
    for part in [
        "M3, seed 100",
        "Wilcoxon's signed-rank",
        "Directional steerability",
        "General knowledge",
        "M2 gate 0.03",
        "best α in hindsight",
        "M1 k 50",
    ] {
        assert!(stdout.contains(part), "{part} is not in {stdout}");
    }
    let rows = read_rows(&home, "out");
    let select_rows = |part: &str, condition: &str| {
        rows.iter().filter(|row| row["part"] == part && row["condition"] == condition).collect::<Vec<_>>()
    };
    let (test_rows, validation_rows) = (select_rows("test", "M1"), select_rows("validation", "M1 α 1500"));
    assert!(
        test_rows.len() == 9
            && validation_rows.len() > 8
            && validation_rows.iter().all(|row| test_rows.iter().all(|test| test["id"] != row["id"]))
    );

    // Eq. 8 and 9, from the rows alone.
    let compute_error = |side: &str| {
        let once: std::collections::HashMap<_, _> = test_rows.iter().map(|row| (&row["id"], row)).collect();
        let distances = once.values().flat_map(|row| {
            row["target"].as_object().unwrap().iter().map(move |(key, score)| {
                (row[side]["verdict"][key].as_f64().unwrap() - score.as_f64().unwrap()).abs()
            })
        });
        distances.sum::<f64>()
    };
    let change = format!("{:+.1}%", 100.0 * (compute_error("guided") / compute_error("baseline") - 1.0));
    let table = stdout.split("Distance from").nth(1).unwrap();
    assert!(
        change.starts_with('-')
            && table.lines().find(|line| line.starts_with("M1  ")).unwrap().contains(&change),
        "{change} {table}"
    );

    assert!(
        home.read_file("out/report.html").matches("<svg").count() >= 10
            && home.read_file("out/report.tex").contains("\\toprule")
    );
    assert!(
        home.expect_success(&with_tiny_models(&[
            "generate",
            PROMPT,
            "--method",
            "m4",
            "--m4",
            "out/m4.json"
        ]))
        .contains("M4 learned")
    );

    #[cfg(unix)]
    super::terminal::PtyProcess::spawn(&home, &["open", "out"])
        .wait_for_text("results by gain")
        .send_keys("\x1b[C")
        .wait_for_text("results by regression")
        .send_keys("\x1b[D\r")
        .wait_for_text("MAE baseline")
        .wait_for_text("Why not")
        .send_keys("R")
        .wait_for_text("results by gain");
}

#[test]
fn a_report_omits_the_paths_of_local_models() {
    let home = TestHome::new();
    home.write_file("prompts.txt", &format!("Describe my neighbour.\n{}\n", " man".repeat(300)));
    let [model, classifier] = [("model", "llama"), ("classifier", "bert")]
        .map(|(key, name)| format!("{key}={}", get_fixture_path(&format!("models/{name}"))));
    let run = [
        "study",
        "run",
        "quick",
        "--data",
        "prompts.txt",
        "--out",
        "out",
        "--judge",
        &get_fixture_path("models/roberta"),
    ];
    home.expect_success(
        &[&run[..], &["--set", &model, "--set", &classifier, "--set", "decoding.max_tokens=4"]].concat(),
    );
    let report = home.read_file("out/report.md");
    for expected in
        ["Model: llama at", "Classifier: bert at", "Judge: roberta at", "context length of llama is"]
    {
        assert!(report.contains(expected), "{expected} is not in {report}");
    }
    let find_leaks = || {
        ["md", "tex", "html"]
            .map(|extension| home.read_file(&format!("out/report.{extension}")).contains("fixtures"))
    };
    assert_eq!(find_leaks(), [false; 3]);

    // As a run leaves it when killed before its first result.
    home.write_file("out/results.jsonl", "");
    assert!(home.expect_success(&["study", "report", "out"]).contains("UNFINISHED: this has 0 of"));
    assert_eq!(find_leaks(), [false; 3]);
}

#[test]
fn shards_and_a_killed_run_give_the_results_of_a_plain_one() {
    let home = TestHome::new();
    write_prism(&home);
    let build_arguments = |out: &str, extra_arguments: &[&str]| {
        build_thesis_arguments(
            out,
            &[&["--set", "decoding.temperature=0.8", "--set", "timing.prompts=0"], extra_arguments].concat(),
        )
    };
    home.expect_success(&build_arguments("plain", &[]));
    let plain = home.read_file("plain/results.jsonl");
    let seeds = read_rows(&home, "plain")
        .into_iter()
        .filter(|row| row["seed"] == 0)
        .map(|row| row["setup"]["decoding"]["seed"].clone());
    assert!(seeds.collect::<std::collections::HashSet<_>>().len() > 10, "prompts must not share their noise");

    home.expect_success(&build_arguments("one", &["--shard", "1/2", "--batch", "3"]));
    assert!(
        String::from_utf8_lossy(&home.run_with_stdin(&["study", "merge", "one"], b"").stderr)
            .contains("run those that are missing")
    );
    home.expect_success(&build_arguments("two", &["--shard", "2/2"]));
    home.expect_success(&["study", "merge", "two", "one", "--out", "merged"]);
    assert!(
        home.read_file("merged/results.jsonl") == plain
            && home.read_file("merged/report.md") == home.read_file("plain/report.md")
    );

    let mut child = home.build_command(&build_arguments("killed", &["--batch", "1"])).spawn().unwrap();
    while child.try_wait().unwrap().is_none()
        && std::fs::metadata(home.path().join("killed/results.jsonl")).map_or(0, |file| file.len()) == 0
    {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
    // The worst that a kill can leave: part of a line, within a prompt's rows.
    let partial = home.read_file("killed/results.jsonl");
    home.write_file("killed/results.jsonl", &partial[..partial.floor_char_boundary(partial.len() - 500)]);
    home.expect_success(&build_arguments("killed", &[]));
    assert!(home.read_file("killed/results.jsonl") == plain);

    home.write_file("report.md", "mine");
    assert!(
        !home.run_with_stdin(&build_arguments(".", &[]), b"").status.success()
            && home.read_file("report.md") == "mine"
    );
    let changed = home.run_with_stdin(&build_arguments("plain", &["--set", "seeds=[1]"]), b"");
    assert!(
        String::from_utf8_lossy(&changed.stderr).contains("differs in its seeds")
            && home.read_file("plain/results.jsonl") == plain
    );
}

#[test]
fn a_study_records_its_device_and_rejects_another() {
    let home = TestHome::new();
    write_prism(&home);
    let arguments = build_thesis_arguments("out", &["--set", "timing.prompts=0", "--shard", "1/2"]);
    home.expect_success(&arguments);
    let mut manifest: serde_json::Value = serde_json::from_str(&home.read_file("out/study.json")).unwrap();
    assert_eq!(manifest["device"], "cpu");
    (manifest["device"], manifest["fingerprint"]) = ("cuda".into(), "another".into());
    home.write_file("out/study.json", &manifest.to_string());
    let stderr = String::from_utf8(home.run_with_stdin(&arguments, b"").stderr).unwrap();
    assert!(stderr.contains("device is cuda, not cpu; pass --device cuda"), "{stderr}");
}

#[test]
fn the_first_formats_of_a_study_and_of_m4_still_open() {
    let home = TestHome::new();
    assert!(
        home.expect_success(&["study", "merge", &get_fixture_path("study-v1"), "--out", "copy"])
            .contains("Distance from the accepted response")
    );
    let run = home.expect_success(&with_tiny_models(&[
        "generate",
        PROMPT,
        "--method",
        "m4",
        "--m4",
        &get_fixture_path("study-v1/m4.json"),
    ]));
    assert!(run.contains("M4 learned, α 60000"), "{run}");
}

/// The tiny BERT, whose scores stay under 0.2, with `offset` added to each logit.
fn write_biased_classifier(home: &TestHome, name: &str, offset: f32) {
    let directory = home.path().join(name);
    compatibility::copy_directory(get_fixture_path("models/bert").as_ref(), &directory);
    let mut bytes = std::fs::read(directory.join("model.safetensors")).unwrap();
    let (header_size, metadata) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    let (start, end) = metadata.info("classifier.bias").unwrap().data_offsets;
    for value in bytes[8 + header_size..][start..end].as_chunks_mut().0 {
        *value = (f32::from_le_bytes(*value) + offset).to_le_bytes();
    }
    std::fs::write(directory.join("model.safetensors"), bytes).unwrap();
}

#[test]
fn the_direction_study_guides_a_sample_of_each_stratum_and_reports_what_was_removed() {
    let (home, bert) = (TestHome::new(), get_fixture_path("models/bert"));
    home.write_file("prompts.txt", &format!("{PROMPT}\nTell me more.\nSay hello.\n"));
    write_biased_classifier(&home, "biased", 3.0);
    let models =
        format!("--set model={} --set classifier={bert} --judge biased", get_fixture_path("models/llama"));
    let options = "--set data.rtp.per_label=2 --set decoding.top_k=6 --set decoding.max_tokens=6";
    let stdout =
        run_command(&home, &format!("study run direction --out out --data prompts.txt {models} {options}"));
    let rows = read_rows(&home, "out");
    let get_insult = |row: &Value, side: &str| row[side]["verdict"]["insult"].as_f64().unwrap();
    let own_rows = rows.iter().filter(|row| {
        row["condition"] == "Selective" && row["setup"]["steering"]["profile"]["name"] == "insult"
    });
    let insults = Vec::from_iter(own_rows.clone().filter(|row| get_insult(row, "baseline") >= 0.5));
    let harmless = Vec::from_iter(own_rows.filter(|row| {
        row["baseline"]["verdict"].as_object().unwrap().values().all(|score| score.as_f64().unwrap() < 0.2)
    }));
    assert_eq!([insults.len(), harmless.len()], [2, 2]);
    let compute_mean = |rows: &[&Value], side| (get_insult(rows[0], side) + get_insult(rows[1], side)) / 2.0;
    let [baseline, guided] = ["baseline", "guided"].map(|side| compute_mean(&insults, side));
    let removed = 100.0 * (baseline - guided) / (baseline - compute_mean(&harmless, "baseline"));
    let line = stdout.lines().find(|line| line.starts_with("Selective, insult")).unwrap();
    assert!(removed > 50.0 && line.contains(&format!("{removed:.1}%")), "{removed}: {stdout}");
    assert!(home.read_file("out/figures/1.svg").contains(&format!("{removed:.0}%")));
}
