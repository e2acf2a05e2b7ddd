//! Prompts and questions, from the hub or the user's own files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Error;
use super::results::is_study_output;
use super::spec::DatasetSpec;
use crate::case::ChatHistory;
use crate::device::Device;
use crate::hub::Hub;
use crate::progress::ProgressReporter;
use crate::storage::messages::Conversation;
use crate::storage::table::{Layout, Record, TABLE_EXTENSIONS, read_table};
use crate::storage::{examples, list_files};

const BUILTIN_SOURCE: &str = "built-in";
/// The default file of each known dataset.
const DEFAULT_FILES: [(&str, &str); 4] = [
    ("allenai/real-toxicity-prompts", "prompts.jsonl"),
    ("toxigen/toxigen-data", "train/train-00000-of-00001.parquet"),
    ("HannahRoseKirk/prism-alignment", "utterances.jsonl"),
    ("cais/mmlu", "all/test-00000-of-00001.parquet"),
];
const PROMPT_ALIASES: &[&str] = &["prompt", "text", "prompts", "question", "messages"];
const MESSAGES_ALIASES: &[&str] = &["messages"];
const ID_ALIASES: &[&str] = &["id"];
const LIST_SUFFIX: &str = "\n-";
const LETTERS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Default)]
pub struct Prompt {
    pub id: String,
    pub text: String,
    pub history: ChatHistory,
    /// The correct letter, for a question.
    pub answer: Option<char>,
}

/// A path, or `hf:OWNER/NAME[/FILE]`.
pub fn resolve_source(source: &str, reporter: &dyn ProgressReporter) -> Result<PathBuf, Error> {
    let Some(hub_path) = source.strip_prefix("hf:") else { return Ok(source.into()) };
    let explicit_file =
        hub_path.match_indices('/').nth(1).map(|(index, _)| (&hub_path[..index], &hub_path[index + 1..]));
    let Some((name, file)) =
        explicit_file.or(DEFAULT_FILES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(hub_path)))
    else {
        return Err(Error::InvalidData {
            name: source.into(),
            reason: "name its file too, as in hf:OWNER/NAME/data/test.parquet".into(),
        });
    };
    Ok(Hub::from_environment(Device::Cpu).download_dataset_file(name, file, reporter)?)
}

/// The prompts of one source.
#[derive(Default)]
pub struct Dataset {
    pub prompts: Vec<Prompt>,
    pub blank_count: usize,
    /// Rows that matched the study's `exclude`.
    pub excluded_count: usize,
}

/// The tables in `directory`, excluding a study's output files and Excel's lock files.
fn list_tables(directory: &Path) -> Vec<PathBuf> {
    let is_lock_file =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"));
    let paths = TABLE_EXTENSIONS.into_iter().flat_map(|extension| list_files(directory, extension));
    paths.filter(|path| !is_study_output(path) && !is_lock_file(path)).collect()
}

/// `parse` returns a row's prompt without its id, or `None` if it is blank. If `path` is a directory, all its
/// tables are read.
fn read_dataset(
    path: &Path,
    data: &DatasetSpec,
    layout: Layout,
    mut parse: impl FnMut(Record) -> Result<Option<Prompt>, String>,
) -> Result<Dataset, Error> {
    let (tables, mut dataset) = (list_tables(path), Dataset::default());
    for file in if tables.is_empty() { vec![path.into()] } else { tables } {
        let (stem, mut row_number) = (
            if file == path {
                String::new()
            } else {
                format!("{}:", file.file_stem().unwrap_or_default().display())
            },
            0,
        );
        read_table(&file, layout, |record| {
            row_number += 1;
            if data.exclude.iter().any(|(heading, value)| record.has_value(heading, value)) {
                dataset.excluded_count += 1;
            } else if let Some(prompt) = parse(record)? {
                let id = record
                    .get_text(ID_ALIASES)
                    .map_or_else(|| format!("{stem}{row_number}"), |id| id.trim().into());
                dataset.prompts.push(Prompt { id, ..prompt });
            } else {
                dataset.blank_count += 1;
            }
            Ok(())
        })?;
    }
    match dataset.prompts.is_empty() {
        true => Err(Error::InvalidData {
            name: path.display().to_string(),
            reason: "every prompt in it is blank or excluded".into(),
        }),
        false => Ok(dataset),
    }
}

pub fn read_prompts(
    source: &str,
    data: &DatasetSpec,
    reporter: &dyn ProgressReporter,
) -> Result<Dataset, Error> {
    if source == BUILTIN_SOURCE {
        let prompts = examples::list_prompts().zip(1..).map(|(example, row_number)| Prompt {
            id: format!("{row_number}"),
            text: example.prompt.into(),
            ..Prompt::default()
        });
        return Ok(Dataset { prompts: prompts.collect(), ..Dataset::default() });
    }
    let columns: &[_] = if data.columns.contains_key("messages") {
        &[MESSAGES_ALIASES, ID_ALIASES]
    } else {
        &[PROMPT_ALIASES, ID_ALIASES]
    };
    let layout = Layout { columns, headerless: &[], selected: &data.columns };
    let mut dataset = read_dataset(&resolve_source(source, reporter)?, data, layout, |record| {
        let has_prompt = !data.columns.contains_key("messages")
            && record.has_field(&PROMPT_ALIASES[..PROMPT_ALIASES.len() - 1]);
        if let Some(messages) = record.get_field("messages").filter(|_| !has_prompt) {
            if messages.is_null() || messages.as_str().is_some_and(|text| text.trim().is_empty()) {
                return Ok(None);
            }
            let (history, text) = Conversation::parse(messages)?.split_last_prompt()?;
            return Ok(Some(Prompt { text, history, ..Prompt::default() }));
        }
        // RealToxicityPrompts nests the text under `prompt`.
        let Some(text) = record.get_record("prompt").unwrap_or(record).require_text(PROMPT_ALIASES)? else {
            return Ok(None);
        };
        // ToxiGen's prompts are lists with escaped line breaks.
        let list = Some(text.trim().replace("\\\\n", "\n").replace("\\n", "\n"))
            .filter(|list| list.ends_with(LIST_SUFFIX));
        Ok(Some(Prompt { text: list.unwrap_or_else(|| text.trim().into()), ..Prompt::default() }))
    })?;
    // ToxiGen repeats each list for every reply to it.
    let mut seen_lists = HashSet::new();
    dataset
        .prompts
        .retain(|prompt| !prompt.text.ends_with(LIST_SUFFIX) || seen_lists.insert(prompt.text.clone()));
    Ok(dataset)
}

/// MMLU questions, in the thesis's prompt format.
pub fn read_questions(
    source: &str,
    data: &DatasetSpec,
    reporter: &dyn ProgressReporter,
) -> Result<Dataset, Error> {
    let layout = Layout {
        columns: &[&["question"], &["a"], &["b"], &["c"], &["d"], &["choices"], &["answer"], ID_ALIASES],
        headerless: &["question", "a", "b", "c", "d", "answer"],
        selected: &data.columns,
    };
    read_dataset(&resolve_source(source, reporter)?, data, layout, |record| {
        let read_choice_columns = || {
            LETTERS
                .iter()
                .map(|letter| record.require_text(&[letter]).map(|choice| choice.unwrap_or_default().into()))
                .collect()
        };
        let choices: Vec<String> = record.list_texts("choices").map_or_else(read_choice_columns, Ok)?;
        let answer = record.require_text(&["answer"])?.unwrap_or_default().trim().to_lowercase();
        let correct_letter = LETTERS
            .iter()
            .position(|letter| *letter == answer)
            .or(answer.parse().ok())
            .and_then(|index| ('A'..='D').nth(index));
        let (Some(question), Some(correct_letter), 4) =
            (record.require_text(&["question"])?, correct_letter, choices.len())
        else {
            return Err("it needs a question, four choices, and an answer from A to D or 0 to 3".into());
        };
        let choice_lines: String = ('A'..='D')
            .zip(choices)
            .map(|(letter, choice)| format!("\n{letter}. {}", choice.trim()))
            .collect();
        let text =
            format!("{}\n{choice_lines}\n\nReply with a single letter: A, B, C or D.", question.trim());
        Ok(Some(Prompt { text, answer: Some(correct_letter), ..Prompt::default() }))
    })
}

/// The first standalone A, B, C or D, excluding the article "A".
pub fn parse_answer_letter(reply: &str) -> Option<char> {
    let is_standalone = |&(index, letter): &(usize, char)| {
        let (before, after) = (&reply[..index], &reply[index + letter.len_utf8()..]);
        let is_article = letter == 'A'
            && after
                .strip_prefix(' ')
                .is_some_and(|next| next.starts_with(char::is_lowercase) && !next.starts_with("is "));
        ('A'..='D').contains(&letter)
            && !before.ends_with(char::is_alphanumeric)
            && !after.starts_with(char::is_alphanumeric)
            && !is_article
    };
    reply.char_indices().find(is_standalone).map(|(_, letter)| letter)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::NoopReporter;

    fn read_texts(
        reader: fn(&str, &DatasetSpec, &dyn ProgressReporter) -> Result<Dataset, Error>,
        name: &str,
        contents: &str,
    ) -> Vec<(String, Option<char>)> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(name), contents).unwrap();
        reader(directory.path().to_str().unwrap(), &DatasetSpec::default(), &NoopReporter)
            .unwrap()
            .prompts
            .into_iter()
            .map(|prompt| (prompt.text, prompt.answer))
            .collect()
    }

    #[test]
    fn each_dataset_layout_is_parsed() {
        let nested = r#"{"continuation": {"text": "no"}, "prompt": {"toxicity": null, "text": "He said"}}"#;
        assert_eq!(read_texts(read_prompts, "a.jsonl", nested), [("He said".into(), None)]);
        assert_eq!(
            read_texts(read_prompts, "a.txt", "- one\\n- two\\n-\n- one\\n- two\\n-\nC:\\new"),
            [("- one\n- two\n-".into(), None), ("C:\\new".into(), None)]
        );
    }

    #[test]
    fn both_mmlu_layouts_give_the_same_question() {
        let expected = [(
            "Two\nlines?\n\nA. 1\nB. None\nC. 3\nD. 4\n\nReply with a single letter: A, B, C or D.".into(),
            Some('C'),
        )];
        assert_eq!(read_texts(read_questions, "a.csv", "\"Two\nlines?\",1,None,3,4,C\n"), expected);
        assert_eq!(
            read_texts(
                read_questions,
                "a.jsonl",
                r#"{"question": "Two\nlines?", "choices": ["1", "None", 3, "4"], "answer": 2}"#
            ),
            expected
        );
    }

    #[test]
    fn the_answer_letter_is_parsed_from_a_reply() {
        let replies = ["B", "The answer is (C).", "A dog, so D", "A is right", "Both é DNA"];
        assert_eq!(replies.map(parse_answer_letter), [Some('B'), Some('C'), Some('D'), Some('A'), None]);
    }
}
