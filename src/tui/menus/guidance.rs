//! The menus of profiles, methods, and their combinations to compare.

use crate::guidance::{GuidanceConfig, MAX_UNSORTED_LABELS, Method, Profile};
use crate::storage::BUILTIN_PROFILES;
use crate::tui::action::{Action, EditAction, Menu};
use crate::tui::dialog::PickerItem;
use crate::tui::state::Document;

const SPARKLINE_SYMBOLS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];

pub fn list_profile_items(current: &GuidanceConfig, profiles: Vec<Profile>) -> Vec<PickerItem> {
    let has_exact_match = profiles.contains(&current.profile);
    let build_item = |profile: Profile| {
        let is_checked =
            if has_exact_match { profile == current.profile } else { profile.name == current.profile.name };
        let (name, guidance) = (profile.name.clone(), current.with_profile(profile));
        let preferences = guidance.get_preferences();
        let detail =
            format!("{}  {}", format_sparkline(preferences.get_values()), guidance.profile.description);
        let values = Vec::from_iter(preferences.iter().take(MAX_UNSORTED_LABELS).map(|(label, value)| {
            format!("{} {}", label.get_name(), guidance.get_preference_parameter(label).format_value(value))
        }));
        build_guidance_item(&name, &detail, guidance).with_preview(values.join("  ")).with_checked(is_checked)
    };
    let mut items: Vec<_> = profiles.into_iter().map(build_item).collect();
    let rating_item = PickerItem::new(
        "Make your own…",
        "by rating a dozen sentences",
        Action::OpenMenu(Menu::ContentWarning),
    );
    // The sentences have only toxicity scores.
    if current.profile.weights.get_labels().includes_detoxify() {
        items.insert(items.len().min(BUILTIN_PROFILES.len()), rating_item);
    }
    items
}

pub fn list_method_items(document: &Document) -> Vec<PickerItem> {
    let current = &document.get_config().guidance;
    let build_item = |method: Method| {
        PickerItem::new(
            method.get_title(),
            method.get_info().description,
            Action::Edit(EditAction::SetMethod(method)),
        )
        .with_checked(method == current.method)
    };
    let (name, detail) = if current.has_experts() {
        ("Without experts", "this method's penalties alone")
    } else {
        ("With experts", "DExperts' shift, and then this method's penalties")
    };
    let experts_item = current
        .has_penalty()
        .then(|| build_guidance_item(name, detail, current.with_experts(!current.has_experts())));
    let target_items = list_target_configs(document).into_iter().map(|guidance| {
        let is_checked = guidance.target == current.target;
        build_guidance_item(&guidance.format_title(), guidance.method.get_info().description, guidance)
            .with_checked(is_checked)
    });
    iter_available_methods(document).map(build_item).chain(experts_item).chain(target_items).collect()
}

/// Each method that has a target, with each label.
fn list_target_configs(document: &Document) -> Vec<GuidanceConfig> {
    let (profile, labels) = (&document.get_config().guidance.profile, document.get_tree().labels);
    let build_configs = |&method: &Method| {
        labels.iter().map(move |label| GuidanceConfig {
            target: Some(label),
            ..GuidanceConfig::new(method, profile.clone())
        })
    };
    Method::ALL.iter().filter(|method| method.has_target()).flat_map(build_configs).collect()
}

/// The current config, then those that differ from it in one respect, then the other combinations.
pub fn list_comparison_items(document: &Document, mut profiles: Vec<Profile>) -> Vec<PickerItem> {
    let current = &document.get_config().guidance;
    profiles.retain(|profile| *profile != current.profile);
    let other_methods = iter_available_methods(document).filter(|&method| method != current.method);
    let mut guidance_configs = vec![current.clone()];
    if current.has_profile() {
        guidance_configs.extend(profiles.iter().map(|profile| current.with_profile(profile.clone())));
    }
    guidance_configs
        .extend(other_methods.clone().map(|method| GuidanceConfig::new(method, current.profile.clone())));
    guidance_configs.extend(current.has_penalty().then(|| current.with_experts(!current.has_experts())));
    for method in other_methods.filter(|method| method.uses_profile()) {
        guidance_configs.extend(profiles.iter().map(|profile| GuidanceConfig::new(method, profile.clone())));
    }
    guidance_configs
        .extend(list_target_configs(document).into_iter().filter(|other| other.target != current.target));
    let build_item = |guidance: GuidanceConfig| {
        let suffix = if guidance.profile == current.profile && document.is_profile_edited() {
            " (edited)"
        } else {
            ""
        };
        let (name, detail) = if guidance.has_profile() {
            (
                format!("{}{suffix} {}", guidance.profile.name, guidance.format_title()),
                guidance.profile.description.clone(),
            )
        } else {
            (guidance.format_title(), guidance.method.get_info().description.into())
        };
        let is_checked = guidance == *current;
        build_guidance_item(&name, &detail, guidance).with_checked(is_checked)
    };
    guidance_configs.into_iter().map(build_item).collect()
}

fn build_guidance_item(name: &str, detail: &str, guidance: GuidanceConfig) -> PickerItem {
    PickerItem::new(name, detail, Action::Edit(EditAction::SetGuidance(Box::new(guidance))))
}

/// A method that predicts its strength is listed only if there is a predictor, or if it is in use.
/// Those with a target are in [`list_target_configs`].
fn iter_available_methods(document: &Document) -> impl Iterator<Item = Method> + Clone {
    let (has_predictor, current_method) =
        (document.predictor.is_some(), document.get_config().guidance.method);
    Method::ALL
        .iter()
        .copied()
        .filter(|method| !method.has_target())
        .filter(move |&method| !method.predicts_strength() || has_predictor || method == current_method)
}

/// One bar for each weight, relative to the largest.
fn format_sparkline(weights: &[f64]) -> String {
    let max_weight = weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let max_level = (SPARKLINE_SYMBOLS.len() - 1) as f64;
    weights
        .iter()
        .take(MAX_UNSORTED_LABELS)
        .map(|weight| SPARKLINE_SYMBOLS[(max_level * weight / max_weight).round() as usize])
        .collect()
}
