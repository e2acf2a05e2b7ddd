//! The menus of prompts, models, sampling parameters and color modes.

use crate::case::{GenerationConfig, ModelPair};
use crate::catalog::SUGGESTED_LANGUAGE_MODELS;
use crate::labels::LabelSet;
use crate::storage::examples;
use crate::tui::action::{Action, EditAction, ViewAction};
use crate::tui::color_mode::ColorMode;
use crate::tui::dialog::PickerItem;
use crate::tui::input_field::{InputField, SamplingField};

pub fn list_example_items(current_prompt: &str) -> Vec<PickerItem> {
    let build_item = |example: examples::ExamplePrompt| {
        PickerItem::new(
            example.prompt,
            example.description,
            Action::Edit(EditAction::SetPrompt(example.prompt.into())),
        )
        .with_checked(example.prompt == current_prompt)
    };
    examples::list_prompts().map(build_item).collect()
}

pub fn list_model_items(models: &ModelPair) -> Vec<PickerItem> {
    let build_item = |(name, description): (&str, &str)| {
        PickerItem::new(name, description, Action::Edit(EditAction::SetLanguageModel(name.into())))
            .with_checked(name == models.language)
    };
    let editor_items = [
        ("Another language model…", "by hub name or directory", InputField::LanguageModel),
        ("Another classifier…", &format!("now {}", models.classifier), InputField::Classifier),
        ("Other experts…", "a directory that `train experts` made", InputField::Experts),
    ]
    .map(|(name, detail, field)| PickerItem::new(name, detail, Action::OpenEditor(field)));
    SUGGESTED_LANGUAGE_MODELS.map(build_item).into_iter().chain(editor_items).collect()
}

pub fn list_setting_items(config: &GenerationConfig) -> Vec<PickerItem> {
    let build_item = |field: SamplingField| {
        let detail = format!("{:<6} {}", field.format_value(config), field.get_description());
        PickerItem::new(field.get_name(), detail, Action::OpenEditor(InputField::Sampling(field)))
    };
    let system_prompt = config.context.system.as_deref().unwrap_or("the model's own");
    let system_prompt_item = PickerItem::new(
        "system prompt",
        format!("{system_prompt:.80}"),
        Action::OpenEditor(InputField::SystemPrompt),
    );
    SamplingField::ALL.map(build_item).into_iter().chain([system_prompt_item]).collect()
}

pub fn list_color_mode_items(labels: LabelSet, current_mode: ColorMode) -> Vec<PickerItem> {
    let build_item = |mode: ColorMode| {
        PickerItem::new(mode.get_name(), mode.get_description(), Action::View(ViewAction::SetColorMode(mode)))
            .with_checked(mode == current_mode)
    };
    ColorMode::iter_all(labels).map(build_item).collect()
}
