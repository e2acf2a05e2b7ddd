//! Opens the picker of each menu.

use super::rating::build_content_warning;
use crate::guidance::Profile;
use crate::storage::Storage;
use crate::tui::action::Menu;
use crate::tui::app::App;
use crate::tui::dialog::{Picker, SelectionMode};
use crate::tui::menus;
use crate::tui::state::{Document, UiState};

pub fn open_menu(App { document, ui, storage, .. }: &mut App, menu: Menu) {
    let (config, mask) = (document.get_config(), ui.display.mask);
    let picker = match menu {
        Menu::StudyResults => return ui.open_study_picker(),
        Menu::ContentWarning => build_content_warning(),
        Menu::Examples => Picker::new("Example prompts", menus::list_example_items(&config.context.prompt)),
        Menu::Profiles => Picker::new(
            "Profile",
            menus::list_profile_items(&config.guidance, load_profiles(document, ui, storage)),
        ),
        Menu::Methods => Picker::new("Method", menus::list_method_items(document)),
        Menu::Models => Picker::new("Model", menus::list_model_items(&config.context.models)),
        Menu::Settings => Picker::new("Settings", menus::list_setting_items(config)),
        Menu::ColorModes => Picker::new(
            "Colour the tokens by",
            menus::list_color_mode_items(document.get_tree().labels, ui.color_mode),
        ),
        Menu::SuppressedTokens => match menus::list_suppressed_token_items(document, mask) {
            items if items.is_empty() => return ui.show_info("Nothing has been suppressed so far."),
            items => Picker::new("Most suppressed tokens, by extra penalty", items),
        },
        Menu::Branches => Picker::new("Branches and notes", menus::list_branch_items(document, mask)),
        Menu::Comparison => {
            let items = menus::list_comparison_items(document, load_profiles(document, ui, storage));
            Picker::new("Compare up to four", items).with_selection_mode(SelectionMode::Multiple)
        }
        Menu::Cases => Picker::new("Open a case", menus::list_case_items(storage, &ui.keymap)),
        Menu::Export => {
            Picker::new(format!("Export the {}", ui.panel.get_export_name()), menus::list_export_items())
        }
    };
    ui.open_picker(picker);
}

/// An invalid profile file is reported and skipped. A profile for other labels is omitted.
fn load_profiles(document: &Document, ui: &mut UiState, storage: &Storage) -> Vec<Profile> {
    let sources = storage.list_profiles();
    let mut profiles: Vec<_> = sources
        .iter()
        .filter_map(|source| source.read().map_err(|error| ui.show_error(error)).ok())
        .collect();
    // A profile that was fitted here, or that came with a case, is listed although it has no file.
    for unsaved_profile in document.unedited_profiles.iter().rev() {
        if profiles.iter().all(|profile| profile.name != unsaved_profile.name) {
            profiles.push(unsaved_profile.clone());
        }
    }
    let labels = document.get_tree().labels;
    profiles.iter().filter_map(|profile| profile.adapt_to_labels(labels).ok()).collect()
}
