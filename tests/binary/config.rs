use serde_json::{Value, json};

use super::{PROMPT, TestHome, get_fixture_path};

#[test]
fn v1_config_and_profile_files_load_with_all_their_values() {
    let (home, config) = (TestHome::new(), get_fixture_path("config-v1.toml"));
    let run: Value = serde_json::from_str(
        &home.expect_success(&["generate", PROMPT, "--json", "--config", &config, "--seed", "8"]),
    )
    .unwrap();
    let expected = json!({
        "method": "m2", "system": "Be brief.", "top_k": 6, "top_p": 0.99, "temperature": 0.25,
        "repetition_penalty": 1.125, "max_tokens": 14, "seed": 8, "alpha": 2000.0,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(run[key], *value, "{key}"));
    assert!(run["guided"]["judges"][get_fixture_path("models/roberta")].is_object());
    let profile = get_fixture_path("profile-v1.toml");
    assert_eq!(
        home.expect_success(&["profile", "show", &profile]),
        std::fs::read_to_string(&profile).unwrap()
    );

    let shows_insult = |extra_arguments: &[&str]| {
        home.expect_success(
            &[&["export", "roommate", "--format", "md", "--as-is", "--config", &config], extra_arguments]
                .concat(),
        )
        .contains("stupid")
    };
    assert_eq!([&[][..], &["--mask=false"]].map(shows_insult), [false, true]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_config_file_is_read_and_the_command_line_overrides_it() {
    let home = TestHome::new();
    let example = home.expect_success(&["config"]);
    std::fs::create_dir_all(home.path().join(".config/steerscope")).unwrap();
    assert!(example.lines().next().unwrap().ends_with(".config/steerscope/config.toml"));
    // The template must be valid with every setting uncommented.
    home.write_file(
        ".config/steerscope/config.toml",
        &example
            .lines()
            .filter(|line| !line.starts_with('#') || line.contains(" = "))
            .map(|line| line.trim_start_matches("# ").to_owned() + "\n")
            .collect::<String>(),
    );
    assert!(home.expect_error(&["models", "fetch"]).contains("SmolLM2-135M"));
    assert!(home.expect_error(&["models", "fetch"]).contains("config.toml sets model"));
    assert!(home.expect_error(&["models", "fetch", "--config", "none"]).contains("SmolLM2-360M"));
    assert!(home.expect_error(&["models", "fetch", "--preset", "thesis"]).contains("Llama-3.1"));
    assert!(home.expect_error(&["study", "run", "quick", "--out", "out"]).contains("all-MiniLM"));
}

#[test]
fn a_config_file_error_names_its_cause() {
    let home = TestHome::new();
    for (text, expected) in [
        ("alpha = 3", "unknown key alpha"),
        ("Theme = 'purple'", "invalid value 'purple'"),
        ("top-k = 0.5", "invalid value '0.5'"),
        ("top_p = 0,9", "line 1 (`top_p = 0,9`): write a number as in 0.25"),
        ("[keys]\nleft = 'h'", "h is bound to both left and mask"),
        ("[colours]\nblue = 1", "the only table is [keys]"),
    ] {
        home.write_file("mine.toml", text);
        let stderr = home.expect_error(&["profile", "list", "--config", "mine.toml"]);
        assert!(
            stderr.contains("mine.toml is not a valid config file") && stderr.contains(expected),
            "{stderr}"
        );
    }
}

#[cfg(unix)]
#[test]
fn the_explorer_uses_the_key_bindings_of_the_config_file() {
    let mut terminal = super::terminal::PtyProcess::spawn(
        &TestHome::new(),
        &["open", "roommate", "--config", &get_fixture_path("config-v1.toml")],
    );
    terminal
        .wait_for_text("masked")
        .wait_for_text("ctrl-q quit")
        .send_keys("q\x1b[Hlll")
        .wait_for_text("Guided step 4");
    assert!(terminal.send_keys("\x11").exits_with_terminal_restored());
}
