//! Validates and applies the text submitted in the editor dialog.

use std::error::Error;
use std::path::Path;

use super::export::export_or_confirm;
use super::file::open_case;
use crate::case::{ChatTurn, Side};
use crate::checkpoint::adapter::list_expert_paths;
use crate::name_list::NameList;
use crate::server::is_server_url;
use crate::storage::cases::CaseSource;
use crate::storage::{self, check_output, expand_home};
use crate::text::number;
use crate::tui::app::App;
use crate::tui::dialog::{Dialog, Editor};
use crate::tui::input_field::InputField;
use crate::tui::state::{TextQuery, parse_playback_rate};

type SubmitResult = Result<(), Box<dyn Error>>;

/// If the text is rejected, the editor stays open and shows the error.
pub fn submit_editor(app: &mut App) {
    let Some(Dialog::Editor(mut editor)) = app.ui.dialog.take() else { return };
    app.worker.record_activity();
    if let Err(error) = apply_submission(app, &mut editor) {
        editor.error = Some(error.to_string());
        app.ui.dialog = Some(Dialog::Editor(editor));
    }
}

fn apply_submission(app: &mut App, editor: &mut Editor) -> SubmitResult {
    let (field, text, mut config) = (editor.field, editor.get_text(), app.document.get_config().clone());
    let trimmed = text.trim();
    if trimmed.is_empty() && !field.allows_empty_text() {
        return Err("the input is empty; type a value, or press esc".into());
    }
    match field {
        InputField::Prompt | InputField::FollowUpPrompt => {
            return submit_prompt(app, text, field == InputField::FollowUpPrompt);
        }
        InputField::SystemPrompt => {
            config.edit_context(|context| context.system = (!trimmed.is_empty()).then(|| text.clone()))
        }
        InputField::LanguageModel => config
            .edit_context(|context| context.models.language = expand_home(trimmed).display().to_string()),
        InputField::Classifier if is_server_url(trimmed) => {
            return Err("only the command line can name a server; pass the URL as --classifier".into());
        }
        InputField::Classifier => {
            let names = trimmed.split(" + ").map(|name| expand_home(name.trim()).display().to_string());
            let names = NameList::new(names).ok_or("expected the name of a classifier")?;
            if names != config.context.models.classifier {
                // The new classifier may lack the profile's labels, and the undo history is not saved.
                app.document.case.add_branch("before the classifier changed".into(), &config);
                app.document.schedule_immediate_save();
                app.ui.show_hint(
                    "A profile for other labels starts again at zero. {branches} has the earlier one.",
                );
            }
            config.edit_context(|context| context.models.classifier = names)
        }
        InputField::Experts => config.edit_context(|context| {
            context.experts =
                if trimmed.is_empty() { Vec::new() } else { list_expert_paths(&expand_home(trimmed)) }
        }),
        InputField::ParameterValue => {
            config.guidance.set_value(app.ui.selected_parameter, number::parse(&text)?)
        }
        InputField::Sampling(field) => field.set_value(&mut config, &text)?,
        InputField::ProfileName => return save_profile(app, trimmed, editor),
        InputField::OpenPath => return Ok(open_case(app, &expand_home(trimmed))?),
        InputField::PlaybackRate => app.start_playback(parse_playback_rate(&text)?),
        InputField::Note => {
            if let Some(selection) = app.ui.cursor.selection {
                app.document.edit_note(selection.node, trimmed.into());
            }
        }
        InputField::WordQuery | InputField::Continuation => {
            submit_text_query(app, &text, field == InputField::Continuation);
            return Ok(());
        }
        InputField::BranchName => {
            app.document.case.branches.retain(|branch| branch.config != config);
            app.document.case.add_branch(trimmed.into(), &config);
            app.document.schedule_immediate_save();
            app.ui.show_hint("Kept. {branches} lists the branches.");
        }
        InputField::SavePath => {
            let path = expand_home(trimmed);
            if app.document.source != Some(CaseSource::from_file(&path)) {
                confirm_overwrite(&path, editor)?;
            }
            app.document.save_case(&path)?;
            app.ui.show_info(format!("Saved the case as {}", path.display()));
        }
        InputField::ExportPath(format) => {
            let path = expand_home(trimmed);
            confirm_overwrite(&path, editor)?;
            export_or_confirm(app, format, path);
        }
    }
    Ok(app.set_config(config)?)
}

fn submit_prompt(app: &mut App, prompt: String, is_follow_up: bool) -> SubmitResult {
    let previous_config = app.document.get_config().clone();
    let answer =
        app.document.get_tree().get_text(app.document.generation.get_sequence(Side::Guided).last_node);
    let mut config = previous_config.clone();
    config.edit_context(|context| {
        let previous_prompt = std::mem::replace(&mut context.prompt, prompt.clone());
        if is_follow_up {
            context.turns.push(ChatTurn { prompt: previous_prompt, answer })
        } else {
            context.turns.clear()
        }
    });
    app.set_config(config.clone())?;
    app.worker.clear_failure();
    if is_follow_up {
        for config in [previous_config, config] {
            app.document.case.add_branch(format!("turn {}", config.context.turns.len() + 1), &config);
        }
    }
    app.storage.append_history(&prompt).unwrap_or_else(|error| app.ui.show_error(error));
    app.ui.append_prompt_history(prompt);
    Ok(())
}

fn submit_text_query(app: &mut App, text: &str, is_forced: bool) {
    // The initial text is a space, which the user may have typed again.
    let text = text.strip_prefix(' ').filter(|rest| rest.starts_with(' ')).unwrap_or(text).to_owned();
    app.worker.text_query = app.ui.cursor.selection.map(|selection| TextQuery {
        node: selection.node,
        text,
        is_forced,
        word_query: None,
    });
    app.worker.clear_failure();
    app.worker.is_cancelled = false;
    app.refresh_derived_state();
}

fn save_profile(app: &mut App, name: &str, editor: &mut Editor) -> SubmitResult {
    // A new file is not checked, because saving creates its directory.
    let path = app.storage.get_profile_path(name)?;
    if path.exists() {
        confirm_overwrite(&path, editor)?;
    }
    let mut config = app.document.get_config().clone();
    let profile = &mut config.guidance.profile;
    if name != profile.name {
        (profile.description, profile.name) = (format!("Edited from {}", profile.name), name.into());
    }
    let path = app.storage.save_profile(profile)?;
    app.document.unedited_profiles.push(profile.clone());
    app.set_config(config)?;
    app.ui.show_info(format!("Saved the profile as {}", path.display()));
    Ok(())
}

/// If `path` exists, fails until the same text is submitted a second time.
fn confirm_overwrite(path: &Path, editor: &mut Editor) -> SubmitResult {
    let text = editor.get_text();
    match check_output(path, editor.pending_overwrite.as_ref() == Some(&text)) {
        Err(storage::Error::OutputExists { .. }) => {
            editor.pending_overwrite = Some(text);
            Err("the file exists already, or has changed since it was opened; press enter again to overwrite it".into())
        }
        result => Ok(result?),
    }
}
