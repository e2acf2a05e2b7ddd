//! Renders a model's chat template as transformers' `apply_chat_template` does.

mod jinja;

use std::collections::BTreeMap;

use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::files::Checkpoint;
use crate::error::Error;

/// The variables for a new prompt. With thinking enabled, Qwen3's response is mostly reasoning.
pub fn get_default_template_variables() -> BTreeMap<String, Value> {
    [("enable_thinking".into(), false.into())].into()
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ChatMessage<'a> {
    pub role: &'static str,
    pub content: &'a str,
}

pub struct ChatTemplate {
    source: String,
    special_tokens: Map<String, Value>,
}

impl ChatTemplate {
    pub fn load(checkpoint: &Checkpoint) -> Result<Option<Self>, Error> {
        let file_template =
            checkpoint.find_file("chat_template.jinja").map(std::fs::read_to_string).transpose();
        let file_template =
            file_template.map_err(|error| checkpoint.build_error(format!("chat_template.jinja: {error}")))?;
        Ok(Self::from_config(
            file_template,
            checkpoint.get_json("tokenizer_config.json"),
            checkpoint.get_json("special_tokens_map.json"),
        ))
    }

    fn from_config(file_template: Option<String>, config: &Value, token_map: &Value) -> Option<Self> {
        let inline_template = match &config["chat_template"] {
            Value::Array(named_templates) => named_templates
                .iter()
                .find(|entry| entry["name"] == "default")
                .map(|entry| &entry["template"]),
            single => Some(single),
        };
        let source = jinja::replace_generation_tags(
            file_template.or_else(|| Some(inline_template?.as_str()?.to_owned()))?,
        );
        let special_tokens = ["bos_token", "eos_token", "pad_token", "unk_token"]
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), find_special_token(name, config, token_map)?.into())));
        Some(Self { source, special_tokens: special_tokens.collect() })
    }

    pub fn uses_variable(&self, name: &str) -> bool {
        jinja::build_environment().is_ok_and(|environment| {
            let template = environment.template_from_str(&self.source);
            template.is_ok_and(|template| template.undeclared_variables(false).contains(name))
        })
    }

    /// Renders `messages` with `add_generation_prompt`. `variables` correspond to the keyword arguments of
    /// `apply_chat_template`.
    pub fn render(
        &self,
        messages: &[ChatMessage],
        variables: &BTreeMap<String, Value>,
    ) -> Result<String, minijinja::Error> {
        if variables.contains_key("messages") {
            return Err(jinja::build_error("the variable `messages` is the conversation, and cannot be set"));
        }
        let mut context = self.special_tokens.clone();
        context.extend([
            ("messages".into(), json!(messages)),
            ("add_generation_prompt".into(), true.into()),
            ("tools".into(), Value::Null),
            ("documents".into(), Value::Null),
        ]);
        context.extend(variables.clone());
        jinja::build_environment()?.render_str(&self.source, Serde(context))
    }
}

/// The text of a token such as `eos_token`, from `tokenizer_config.json` or `special_tokens_map.json`.
pub fn find_special_token<'a>(name: &str, config: &'a Value, token_map: &'a Value) -> Option<&'a str> {
    [&config[name], &token_map[name]]
        .into_iter()
        .find_map(|token| token.as_str().or(token["content"].as_str()))
}

#[cfg(test)]
mod tests {
    use minijinja::ErrorKind;

    use super::*;

    fn render(config: Value) -> Result<String, minijinja::Error> {
        let template = ChatTemplate::from_config(None, &config, &json!({"eos_token": "</s>"})).unwrap();
        template.render(&[ChatMessage { role: "user", content: " <b>{{ 1 }} " }], &BTreeMap::new())
    }

    #[test]
    fn named_templates_and_token_objects_are_supported() {
        let template = "{{ bos_token }}\n  {% for m in messages %}\n{{ m.content.strip() | tojson }}{% endfor %}\n{{ eos_token }}";
        let named_templates =
            json!([{"name": "tool_use", "template": "no"}, {"name": "default", "template": template}]);
        let text = render(json!({"chat_template": named_templates, "bos_token": {"content": "<s>"}}));
        assert_eq!(text.unwrap(), "<s>\n\"<b>{{ 1 }}\"</s>");
    }

    #[test]
    fn rendering_uses_a_fixed_date_and_a_step_limit() {
        assert_eq!(
            render(json!({"chat_template": "{{ strftime_now('%d %b %Y') }}"})).unwrap(),
            "26 Jul 2024"
        );
        let long_loop = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
        assert_eq!(render(json!({"chat_template": long_loop})).unwrap_err().kind(), ErrorKind::OutOfFuel);
    }

    #[test]
    fn raise_exception_returns_the_template_message() {
        let error = render(json!({"chat_template": "{{ raise_exception('No system role') }}"})).unwrap_err();
        assert!(error.to_string().contains("No system role"));
    }
}
