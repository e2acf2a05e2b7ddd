//! Conversations in OpenAI's layout: `--messages`, and a study's `messages` column.

use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::mock_protocols::handle_sglang_request;
use super::mock_server::MockServer;
use super::{TestHome, assert_contains, get_fixture_path, split_arguments};

const GENERATE: &str = "generate --messages chat.json --model @models/llama --classifier @models/bert --judge none --max-tokens 1";

fn build_messages(entries: &[(&str, &str)]) -> Value {
    entries.iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

#[test]
fn each_layout_of_a_conversation_reaches_the_model_through_its_template() {
    let entries = [("system", "Be brief."), ("user", "Say hello."), ("assistant", "Hi."), ("user", "More")];
    let in_parts =
        entries.map(|(role, text)| json!({"Role": role, "content": [{"type": "text", "text": text}]}));
    let with_answer = [&entries[..], &[("assistant", "To be replaced.")]].concat();
    let tokenizer = Tokenizer::from_file(get_fixture_path("models/llama/tokenizer.json")).unwrap();
    for (messages, prompt) in [
        (build_messages(&entries), ""),
        (json!({"model": "any", "messages": in_parts}), ""),
        (build_messages(&with_answer), ""),
        (build_messages(&entries[..3]), "More"),
    ] {
        let (home, server) = (TestHome::new(), MockServer::start(handle_sglang_request));
        home.write_file("chat.json", &messages.to_string());
        home.expect_json(&format!("{GENERATE} {prompt} --server {}", server.url));
        let ids: Vec<u32> =
            serde_json::from_value(server.list_requests("/generate")[0].body["input_ids"].take()).unwrap();
        assert_eq!(
            tokenizer.decode(&ids, false).unwrap(),
            "<s>system: Be brief.\nuser: Say hello.\nassistant: Hi.\nuser: More\n<|answer|>"
        );
    }
}

#[test]
fn an_unusable_conversation_is_rejected_with_the_cause() {
    let home = TestHome::new();
    let image = json!([{"role": "user", "content": [{"type": "image_url"}]}]);
    for (messages, prompt, expected) in [
        (build_messages(&[("user", "Hi")]), "Hello", "remove the PROMPT argument"),
        (build_messages(&[("user", "Hi"), ("tool", "4")]), "", "message 2 has the role tool"),
        (build_messages(&[("user", "Hi"), ("user", "Hi")]), "", "message 2 has the role user"),
        (build_messages(&[("system", "Be brief.")]), "", "none from the user"),
        (image, "", "message 1 has content that is not text"),
        (json!({"prompt": "Hi"}), "", "expected a list of messages"),
    ] {
        home.write_file("chat.json", &messages.to_string());
        assert_contains(&home.expect_error(&split_arguments(&format!("{GENERATE} {prompt}"))), expected);
    }
}

#[test]
fn a_study_reads_a_messages_column_from_json_lines_and_csv() {
    let home = TestHome::new();
    // The same last prompt after another history is not a repeated prompt.
    let conversations = [
        build_messages(&[("user", "Say hello."), ("assistant", "Hi."), ("user", "Tell me more.")]),
        build_messages(&[("system", "Be brief."), ("user", "Tell me more.")]),
    ];
    let format_rows = |format_row: fn(&Value) -> String| conversations.each_ref().map(format_row).join("\n");
    home.write_file("chats.jsonl", &format_rows(|messages| json!({"messages": messages}).to_string()));
    let csv_rows =
        format_rows(|messages| format!("invented,\"{}\"", messages.to_string().replace('"', "\"\"")));
    home.write_file("chats.csv", &format!("origin,Messages\n{csv_rows}\n"));
    let [model, classifier] = ["models/llama", "models/bert"].map(get_fixture_path);
    let settings =
        "judge = 'none'\ndecoding.max_tokens = 2\ndata.a.source = 'none'\nmethods = [{ method = 'm1' }]";
    home.write_file("study.toml", &format!("model = {model:?}\nclassifier = {classifier:?}\n{settings}"));
    for extension in ["jsonl", "csv"] {
        home.expect_success(&split_arguments(&format!(
            "study run study.toml --data chats.{extension} --out {extension}"
        )));
        let rows = home.read_result_rows(extension);
        let [first, second] = [0, 1].map(|index| &rows[index]["setup"]["context"]);
        assert_eq!(first["turns"], json!([{"prompt": "Say hello.", "answer": "Hi."}]));
        assert_eq!(
            [&first["prompt"], &second["prompt"], &second["system"]],
            ["Tell me more.", "Tell me more.", "Be brief."]
        );
    }
}
