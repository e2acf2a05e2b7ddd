//! The variables that a context passes to the chat template.

use super::*;
use crate::checkpoint::chat::get_default_template_variables;
use crate::testing::mutation;

/// Tests `enable_thinking` as Qwen3's template does.
const TEMPLATE: &str = "{{ 'off' if enable_thinking is defined and enable_thinking is false else 'on' }}";

#[test]
fn thinking_is_off_unless_it_is_enabled_or_the_case_predates_the_default() {
    let (_directory, name) = mutation::copy_to_temporary_directory(get_model_directory("qwen3"));
    std::fs::write(format!("{name}/chat_template.jinja"), TEMPLATE).unwrap();
    let render_prompt = |mut config: GenerationConfig| {
        config.edit_context(|context| context.models.language.clone_from(&name));
        let context = config.context.clone();
        let runner = load_engine(Case::new(config).get_config_and_tree_mut().1).step_runner;
        runner.model.get_tokenizer().decode(&runner.encode_prompt(&context).unwrap()).unwrap()
    };
    let mut new_config = build_config(PROMPT);
    new_config.edit_context(|context| context.template_variables = get_default_template_variables());
    assert_eq!(render_prompt(new_config.clone()), "off");
    new_config
        .edit_context(|context| context.template_variables.extend([("enable_thinking".into(), true.into())]));
    assert_eq!(render_prompt(new_config), "on");
    let stored_case = crate::storage::cases::read_case("tests/fixtures/case-v1.json".as_ref()).unwrap();
    assert_eq!(render_prompt(stored_case.config), "on");
}
