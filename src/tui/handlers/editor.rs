//! Opens the editor dialog with each field's title and initial text.

use crate::case::{Side, WordQuery};
use crate::storage::cases::CaseSource;
use crate::text::Mask;
use crate::text::number::format_setting;
use crate::tui::app::App;
use crate::tui::dialog::{Dialog, Editor};
use crate::tui::input_field::InputField;
use crate::tui::state::{Document, Panel};

pub fn open_editor(App { document, ui, storage, .. }: &mut App, field: InputField) {
    if field.applies_to_selected_step() {
        if ui.panel.is_fullscreen() {
            ui.panel = Panel::Candidates;
        }
        ui.cursor.lock_selection();
    }
    let (config, tree, mask) = (document.get_config(), document.get_tree(), ui.display.mask);
    let context = &config.context;
    let (title, initial_text): (String, String) = match (field, ui.cursor.selection) {
        (InputField::WordQuery | InputField::Continuation | InputField::Note, None) => {
            return ui.show_info("There is no step to do that at yet.");
        }
        (InputField::FollowUpPrompt, _)
            if !document.generation.get_sequence(Side::Guided).finish_reason.is_final() =>
        {
            return ui.show_info("The guided text must end before you can reply to it.");
        }
        (InputField::Prompt, _) => ("Prompt".into(), context.get_first_prompt().into()),
        (InputField::FollowUpPrompt, _) => ("Reply to the guided text".into(), String::new()),
        (InputField::SystemPrompt, _) => {
            ("System prompt (empty for the model's own)".into(), context.system.clone().unwrap_or_default())
        }
        (InputField::LanguageModel, _) => {
            ("Language model: a hub name or a directory".into(), context.models.language.clone())
        }
        (InputField::Classifier, _) => (
            "Classifier: a hub name, a directory or a word list; join several with +".into(),
            context.models.classifier.to_string(),
        ),
        (InputField::Experts, _) => {
            ("Experts: a directory, or empty for those built in".into(), String::new())
        }
        (InputField::ParameterValue, _) => (
            format!("The {}", ui.selected_parameter),
            ui.selected_parameter.format_value(config.guidance.get_value(ui.selected_parameter)),
        ),
        (InputField::Sampling(field), _) => {
            (format!("{}: {}", field.get_name(), field.get_description()), field.format_value(config))
        }
        (InputField::Note, Some(selection)) => {
            (format!("Note on step {}", selection.step + 1), tree.get_note(selection.node).into())
        }
        (InputField::WordQuery | InputField::Continuation, Some(selection)) => {
            let title =
                if field == InputField::WordQuery { "Ask about a word" } else { "Go on with your own text" };
            // The separator is part of the initial text, so that the user can see and delete it.
            let separator = WordQuery::get_word_separator(tree, selection.node);
            (format!("{title} at step {}", selection.step + 1), separator.into())
        }
        (InputField::BranchName, _) => ("Name this branch".into(), config.format_guidance()),
        (InputField::ProfileName, _) => {
            let name = &config.guidance.profile.name;
            let is_writable = storage.get_profile_path(name).is_ok();
            ("Save the profile as".into(), if is_writable { name.clone() } else { format!("my-{name}") })
        }
        (InputField::SavePath, _) => ("Save the case as".into(), suggest_path(document, mask, "json")),
        (InputField::OpenPath, _) => ("Open the case file".into(), String::new()),
        (InputField::ExportPath(format), _) => {
            let (name, extension) = (ui.panel.get_export_name(), format.get_extension());
            let suffix = if name == "case" { extension.into() } else { format!("{name}.{extension}") };
            (format!("Export the {name} as"), suggest_path(document, mask, &suffix))
        }
        (InputField::PlaybackRate, _) => {
            ("Play back, in tokens a second".into(), format_setting(ui.playback.get_tokens_per_second()))
        }
    };
    ui.dialog = Some(Dialog::Editor(Box::new(Editor::new(field, title, &initial_text, &ui.prompt_history))));
}

/// The source file with `extension`, or else a name made of the prompt's first words.
fn suggest_path(document: &Document, mask: Mask, extension: &str) -> String {
    if let Some(CaseSource::File(path, _)) = &document.source {
        return path.with_extension(extension).display().to_string();
    }
    let prompt = mask.apply(document.get_config().context.get_first_prompt()).to_lowercase();
    let words = prompt.split(|character: char| !character.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| word.len() > 1).take(4).collect();
    format!("{:.40}.{extension}", if words.is_empty() { "case".into() } else { words.join("-") })
}
