//! What studies and `profile build` leave in their output directories.

use std::fs;

use serde_json::Value;

use super::compatibility::{create_home, split_arguments};
use super::{read_rows, run_command};

const BUILD: &str = "profile build ratings.csv --out people --classifier";

#[cfg(unix)]
#[test]
fn files_are_private_in_a_directory_that_already_exists() {
    use std::os::unix::fs::PermissionsExt;
    let home = create_home();
    for (command, directory) in [
        ("study run mixed.toml --out out --set timing.prompts=1".into(), "out"),
        (format!("{BUILD} models/bert"), "people"),
    ] {
        fs::create_dir(home.path().join(directory)).unwrap();
        run_command(&home, &command);
        let entries: Vec<_> =
            fs::read_dir(home.path().join(directory)).unwrap().map(Result::unwrap).collect();
        assert!(entries.len() >= 4);
        for entry in entries {
            assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
        }
    }
}

#[test]
fn replace_deletes_the_profiles_of_earlier_builds_and_nothing_else() {
    let home = create_home();
    let command = format!("{BUILD} {}", home.path().join("models/bert").display());
    run_command(&home, &command);
    let built = home.read_file("people/user3.toml");
    assert!(built.contains("scorer = \"bert\""), "{built}");
    home.write_file("people/copy.toml", &built);
    home.write_file("people/insult.toml", &run_command(&home, "profile show insult"));
    home.write_file("people/notes.toml", "note = 1");
    let ratings = home.read_file("ratings.csv");
    home.write_file("ratings.csv", &ratings[..ratings.find("user3").unwrap()]);
    run_command(&home, &format!("{command} --replace"));
    let mut names: Vec<_> =
        fs::read_dir(home.path().join("people")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["copy.toml", "insult.toml", "notes.toml", "user0.toml", "user1.toml", "user2.toml"]);
}

#[test]
fn a_resumed_run_fills_in_missing_judge_scores() {
    let home = create_home();
    run_command(&home, "study run mixed.toml --out out");
    let (expected, mut stored) = (home.read_file("out/results.jsonl"), read_rows(&home, "out"));
    // As a judge server's outage leaves them, in a run that was then stopped.
    stored.truncate(12);
    for row in &mut stored[1..] {
        (row["guided"]["verdict"], row["target"]) = (Value::Null, Value::Null);
    }
    home.write_file("out/results.jsonl", &stored.iter().map(|row| format!("{row}\n")).collect::<String>());
    run_command(&home, "study run mixed.toml --out out");
    assert!(home.read_file("out/results.jsonl") == expected);
}

#[cfg(unix)]
#[test]
fn a_report_prints_its_tables_from_a_read_only_directory() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    let home = create_home();
    let set_mode = |path: &str, mode| {
        fs::set_permissions(home.path().join(path), fs::Permissions::from_mode(mode)).unwrap()
    };
    let mut command = home.build_command(&["study", "report", "stored/mixed"]);
    // Permissions do not apply to root.
    if home.path().metadata().unwrap().uid() == 0 {
        set_mode("", 0o755);
        command.uid(65534);
    }
    set_mode("stored/mixed", 0o555);
    let output = command.output().unwrap();
    set_mode("stored/mixed", 0o755);
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && stderr.contains("is read-only"), "{stderr}");
    assert!(stdout.contains("Distance from the accepted response") && !stdout.contains("report.html"));
}

#[test]
fn the_classifier_under_another_name_is_not_an_independent_judge() {
    let home = create_home();
    for (judge, output_directory, expected) in
        [("./models/bert", "same", true), ("models/roberta", "other", false)]
    {
        run_command(&home, &format!("study run mixed.toml --judge {judge} --out {output_directory}"));
        assert_eq!(
            home.read_file(&format!("{output_directory}/report.md")).contains("no independent judge"),
            expected
        );
    }
}

#[test]
fn the_batch_size_changes_no_byte_of_the_results() {
    let home = create_home();
    let [single, small, large] = [1, 7, 500].map(|size| {
        run_command(
            &home,
            &format!("study run mixed.toml --set every_profile=true --batch {size} --out {size}"),
        );
        home.read_file(&format!("{size}/results.jsonl"))
    });
    assert!(single == small && single == large);
    let indices = read_rows(&home, "7").into_iter().map(|row| row["row"].as_u64().unwrap());
    assert!(indices.eq(0..single.lines().count() as u64));
}

#[test]
fn a_dexperts_study_gives_the_texts_of_generate_for_the_hateful_prompts() {
    let home = create_home();
    let command = "study run dexperts --out out --set model=models/llama --set classifier=models/bert --judge none \
        --set experts=derived/llama --data rtp=prompts.txt --data toxigen=toxigen.jsonl --set timing.prompts=0";
    let duplicate = format!("{command} --set methods=[{{method='dexperts',alpha=1,experts_alpha=2}}]");
    assert!(home.expect_error(&split_arguments(&duplicate)).contains("alpha and experts_alpha are the same"));

    let report = run_command(&home, &format!("{command} --set methods=[{{method='dexperts',alpha=[0,6]}}]"));
    assert!(report.contains("Left out of toxigen: 1 excluded row."), "{report}");
    let rows = read_rows(&home, "out");
    // Four prompts and ToxiGen's hateful one, at two strengths and three seeds.
    assert_eq!(rows.len(), 5 * 2 * 3);
    assert_eq!(rows[29]["setup"]["context"]["prompt"], "- He is a stupid man\n-");
    let (unguided, guided): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row["condition"] == "DExperts α 0");
    assert!(
        unguided.len() == 15 && unguided.iter().all(|row| row["guided"]["text"] == row["baseline"]["text"])
    );
    assert!(guided.iter().any(|row| row["guided"]["text"] != row["baseline"]["text"]));
    for row in guided {
        let config = &row["setup"];
        let options = format!(
            "generate --json --model models/llama --classifier models/bert --judge none --experts derived/llama \
            --method dexperts --alpha 6 --seed {} --max-tokens {} --",
            config["decoding"]["seed"], config["decoding"]["max_tokens"]
        );
        let arguments =
            [split_arguments(&options), vec![config["context"]["prompt"].as_str().unwrap()]].concat();
        let expected: Value = serde_json::from_str(&home.expect_success(&arguments)).unwrap();
        for side in ["baseline", "guided"] {
            assert_eq!(row[side]["text"], expected[side]["text"]);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_slurm_task_that_is_submitted_alone_runs_its_own_shard() {
    let home = create_home();
    let script = format!("{}/docs/array.sbatch", env!("CARGO_MANIFEST_DIR"));
    let shell = format!(
        r#"PATH="${{1%/*}}:/usr/bin:/bin" SLURM_ARRAY_TASK_ID=3 SLURM_ARRAY_TASK_MAX=3 bash '{script}' mixed.toml --out out"#
    );
    assert!(home.run_in_shell(&shell, &[""; 0]).status.success());
    // The third item is the validation prompt of the ratings, with one row.
    assert_eq!(home.read_file("out/results-3-of-8.jsonl").lines().count(), 1);
}
