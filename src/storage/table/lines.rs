//! A text on each line, and the Markdown code fences that text pasted from a chat comes with.

use serde_json::Map;

use super::Layout;
use super::visitor::RowVisitor;

pub fn read_lines(text: &str, layout: Layout, visit: RowVisitor) -> Result<(), String> {
    let lines = text.lines().flat_map(|line| line.split('\r')).zip(1..);
    lines.filter(|(line, _)| !line.trim().is_empty()).try_for_each(|(line, line_number)| {
        check_not_fence(line)
            .and_then(|()| visit(Map::from_iter([(layout.get_key_name().into(), line.into())])))
            .map_err(|reason| format!("line {line_number}: {reason}"))
    })
}

fn is_fence(line: &str) -> bool {
    let language = line.trim().strip_prefix("```").map(|rest| rest.trim_start_matches('`'));
    language.is_some_and(|language| language.chars().all(|character| character.is_ascii_alphanumeric()))
}

pub fn check_not_fence(line: &str) -> Result<(), String> {
    match is_fence(line) {
        true => Err("it is a code fence; delete it, and any lines that are not data".into()),
        false => Ok(()),
    }
}

/// Removes a pair of fences that encloses all of `text`, keeping the line numbers.
pub fn remove_enclosing_fences(text: &mut String) {
    let (content, start) = (text.trim(), text.len() - text.trim_start().len());
    let Some((first_end, last_start)) = content.find(['\r', '\n']).zip(content.rfind(['\r', '\n'])) else {
        return;
    };
    if is_fence(&content[..first_end]) && is_fence(&content[last_start..]) {
        text.truncate(start + last_start);
        text.replace_range(start..start + first_end, "");
    }
}
