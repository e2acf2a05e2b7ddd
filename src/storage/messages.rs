//! A conversation in the layout of OpenAI's `messages`.

use std::path::Path;

use serde_json::Value;

use super::{Error, read_text};
use crate::case::{ChatHistory, ChatTurn};

const MAX_MEGABYTES: u64 = 10;

#[derive(Debug, PartialEq)]
pub struct Conversation {
    pub history: ChatHistory,
    /// The last message, if it is the user's.
    pub prompt: Option<String>,
}

impl Conversation {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&read_text(path, MAX_MEGABYTES)?.into())
            .map_err(|reason| Error::InvalidTable { path: path.into(), reason })
    }

    /// `value` is a list of messages, an object with that list as `messages`, or the JSON text of either.
    pub fn parse(value: &Value) -> Result<Self, String> {
        let messages = match value {
            Value::String(text) => {
                return Self::parse(
                    &serde_json::from_str(text)
                        .map_err(|error| format!("the messages are not JSON: {error}"))?,
                );
            }
            Value::Object(_) => get_field(value, "messages"),
            _ => value,
        };
        let messages = messages
            .as_array()
            .ok_or(r#"expected a list of messages, as in [{"role": "user", "content": "Hi"}]"#)?;
        let mut conversation = Self { history: ChatHistory::default(), prompt: None };
        for (message, number) in messages.iter().zip(1..) {
            conversation.push_message(message).map_err(|reason| format!("message {number} {reason}"))?;
        }
        Ok(conversation)
    }

    /// If the last message is the assistant's, that is the one to generate again.
    pub fn split_last_prompt(self) -> Result<(ChatHistory, String), &'static str> {
        let Self { mut history, prompt } = self;
        let prompt = prompt.or_else(|| Some(history.turns.pop()?.prompt));
        Ok((history, prompt.ok_or("the messages include none from the user")?))
    }

    fn push_message(&mut self, message: &Value) -> Result<(), String> {
        let role = get_field(message, "role").as_str().ok_or("has no role")?.trim().to_lowercase();
        let get_part = |part: &Value| get_field(part, "text").as_str().map(String::from);
        let text = match get_field(message, "content") {
            Value::Array(parts) => {
                parts.iter().map(get_part).collect::<Option<Vec<_>>>().map(|parts| parts.join("\n"))
            }
            content => content.as_str().map(String::from),
        };
        let text = text.ok_or("has content that is not text")?;
        match (role.as_str(), self.prompt.take()) {
            ("system" | "developer", None) if self.history.is_empty() => self.history.system = Some(text),
            ("user", None) => self.prompt = Some(text),
            ("assistant", Some(prompt)) => self.history.turns.push(ChatTurn { prompt, answer: text }),
            _ => {
                return Err(format!(
                    "has the role {role:.40}; expected an optional system message, then user and assistant in turn"
                ));
            }
        }
        Ok(())
    }
}

/// Ignores letter case.
fn get_field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}
