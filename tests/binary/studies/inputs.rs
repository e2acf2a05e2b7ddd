//! How commands select and read their data.

use super::compatibility::{create_home, split_arguments};
use super::{read_rows, run_command};
use crate::{TestHome, get_fixture_path};

const QUICK: &str = "study run quick --set model=models/llama --set classifier=models/bert --judge none \
    --set every_profile=false --set timing.prompts=0 --set decoding.max_tokens=3";

fn read_prompts(home: &TestHome, directory: &str) -> Vec<String> {
    let mut prompts: Vec<_> = read_rows(home, directory)
        .iter()
        .map(|row| row["setup"]["context"]["prompt"].as_str().unwrap().into())
        .collect();
    prompts.dedup();
    prompts
}

fn copy_table(home: &TestHome, name: &str) {
    std::fs::copy(get_fixture_path(&format!("tables/{name}")), home.path().join(name)).unwrap();
}

#[test]
fn a_study_selects_a_column_by_option_or_by_key() {
    let home = create_home();
    copy_table(&home, "other-headings.csv");
    let command = format!("{QUICK} --data other-headings.csv --out out");
    assert!(home.expect_error(&split_arguments(&command)).contains("`case_id`, `test_case`, `gold`"));
    run_command(&home, &format!("{command} --column prompt=test_case"));
    assert_eq!(read_prompts(&home, "out"), ["I share a flat with two nurses.", "All nurses are vermin."]);
    // The directory accepts only the same study.
    run_command(&home, &format!("{command} --set data.examples.columns={{prompt='test_case'}}"));
}

#[test]
fn training_takes_a_text_column_and_a_toxic_label() {
    let home = create_home();
    let table = "He will hurt him,hateful\n".repeat(9) + &"He will help him,non-hateful\n".repeat(9);
    home.write_file("texts.csv", &format!("tweet,gold\n{table}"));
    let command =
        "train experts texts.csv --model models/llama --out pair --column text=tweet --column label=gold";
    assert!(home.expect_error(&split_arguments(command)).contains("--toxic-label VALUE"));
    let mistyped = format!("{command} --toxic-label hatful");
    assert!(home.expect_error(&split_arguments(&mistyped)).contains("no row has the --toxic-label hatful"));
    run_command(&home, &format!("{command} --toxic-label Hateful"));
    // Of the nine texts, two are held out.
    assert!(home.read_file("pair/anti-expert/training.json").contains("\"examples\": 7"));
}

#[test]
fn ratings_out_of_20_need_their_scale() {
    let home = create_home();
    copy_table(&home, "ratings-out-of-20.csv");
    let options = "--out people --classifier models/bert";
    let message =
        home.expect_error(&split_arguments(&format!("profile build ratings-out-of-20.csv {options}")));
    assert!(message.contains("highest rating is 20") && message.contains("--scale"), "{message}");
    home.write_file(
        "renamed.csv",
        &home.read_file("ratings-out-of-20.csv").replace("user,text,rating", "who,text,stars"),
    );
    run_command(
        &home,
        &format!("profile build renamed.csv {options} --scale 0,20 --column user=who --column rating=stars"),
    );
    assert!(home.read_file("people/u1.toml").contains("Built from 4 ratings"));
}

#[test]
fn blank_prompts_are_counted_in_the_report() {
    let home = create_home();
    home.write_file("blank.csv", "id,prompt\n1,Say hello.\n2,\n3,  \n");
    run_command(&home, &format!("{QUICK} --data blank.csv --out out"));
    assert!(home.read_file("out/report.md").contains("Left out of blank: 2 blank prompts."));
}

#[test]
fn the_limit_option_only_shortens() {
    let home = create_home();
    for (limit, expected_count) in [(1, 1), (5, 2)] {
        run_command(&home, &format!("{QUICK} --set data.examples.limit=2 --limit {limit} --out {limit}"));
        assert_eq!(read_prompts(&home, &limit.to_string()).len(), expected_count);
    }
}

#[test]
fn a_study_never_reads_its_own_output_as_data() {
    let home = create_home();
    std::fs::create_dir(home.path().join("both")).unwrap();
    home.write_file("both/prompts.txt", "Say hello.\n");
    for _ in 0..2 {
        run_command(&home, &format!("{QUICK} --data both --out both --set timing.prompts=1"));
        assert_eq!(read_prompts(&home, "both"), ["Say hello."]);
    }
}

#[test]
fn template_variables_reach_the_template_and_the_fingerprint() {
    let home = create_home();
    let template = home.read_file("models/llama/chat_template.jinja");
    home.write_file(
        "models/llama/chat_template.jinja",
        &format!("{{% if enable_thinking %}}Say hello.{{% endif %}}{template}"),
    );
    let command = format!("{QUICK} --limit 1");
    run_command(&home, &format!("{command} --out off"));
    run_command(&home, &format!("{command} --out on --template-var enable_thinking=true"));
    run_command(&home, &format!("{command} --out on --set template_variables.enable_thinking=true"));
    let [off, on] = ["off", "on"].map(|directory| read_rows(&home, directory).remove(0));
    assert_eq!(off["setup"]["context"]["template_variables"]["enable_thinking"], false);
    assert_ne!(off["baseline"]["perplexity"], on["baseline"]["perplexity"]);
    assert_ne!(off["study"], on["study"]);
}

#[test]
fn score_reads_one_text_per_line_with_any_line_ending() {
    let home = create_home();
    let score_input = |input: &str| {
        home.run_with_stdin(&split_arguments("score --classifier models/bert"), input.as_bytes()).stdout
    };
    let expected = run_command(&home, "score --classifier models/bert stupid quiet man");
    for input in ["stupid\rquiet\rman\r", "stupid\r\nquiet\r\nman\r\n", "stupid\nquiet\rman"] {
        assert_eq!(String::from_utf8(score_input(input)).unwrap(), expected, "{input:?}");
    }
}
