//! The menus of a case's interventions, branches and notes, and of files to open or export.

use crate::case::{Branch, Sequence, Side};
use crate::export::ExportFormat;
use crate::storage::Storage;
use crate::storage::cases::BUILTIN_CASES;
use crate::text::Mask;
use crate::text::number::format_significant;
use crate::tui::action::{Action, EditAction, FileAction, Navigation};
use crate::tui::dialog::PickerItem;
use crate::tui::input_field::InputField;
use crate::tui::keymap::Keymap;
use crate::tui::state::Document;

const MAX_SUPPRESSED_TOKENS: usize = 50;
/// In characters.
const PREVIEW_LENGTH: usize = 90;
/// A branch's preview starts this many tokens before the end of its prefix.
const PREVIEW_CONTEXT_TOKENS: usize = 4;

pub fn list_suppressed_token_items(document: &Document, mask: Mask) -> Vec<PickerItem> {
    let generation = &document.generation;
    let iter_interventions =
        |side| generation.get_interventions(side).iter().map(move |intervention| (side, intervention));
    // Up to the divergence, the baseline's interventions duplicate the guided text's.
    let divergence = generation.divergence.unwrap_or(usize::MAX);
    let baseline_interventions =
        iter_interventions(Side::Baseline).filter(|(_, intervention)| intervention.step > divergence);
    let mut interventions: Vec<_> = iter_interventions(Side::Guided).chain(baseline_interventions).collect();
    interventions.sort_by(|(_, a), (_, b)| b.penalty_difference.total_cmp(&a.penalty_difference));
    let items = interventions.into_iter().take(MAX_SUPPRESSED_TOKENS).map(|(side, intervention)| {
        let (ranking, prefix) =
            (document.get_ranking(intervention.node), document.get_masking_prefix(intervention.node, mask));
        let format_token = |index| ranking.format_candidate(index, &prefix, mask);
        let detail = format!(
            "{:>6}  {:<8} step {:<4} for {}",
            format_significant(intervention.penalty_difference, 3),
            side.get_name(),
            intervention.step + 1,
            format_token(intervention.winner)
        );
        PickerItem::new(
            format_token(intervention.suppressed),
            detail,
            Action::Navigate(Navigation::Step(side, intervention.step)),
        )
    });
    items.collect()
}

pub fn list_branch_items(document: &mut Document, mask: Mask) -> Vec<PickerItem> {
    let mut items = Vec::new();
    for (branch, number) in document.case.branches.clone().into_iter().zip(1..) {
        let detail = format!(
            "{} · {}",
            branch.config.guidance.profile.name,
            format_branch_preview(document, &branch, mask)
        );
        let is_checked = branch.config == *document.get_config();
        let action = Action::Edit(EditAction::SetConfig(Box::new(branch.config)));
        items.push(
            PickerItem::new(format!("{number} {}", branch.name), detail, action).with_checked(is_checked),
        );
    }
    for (node, note) in document.get_tree().iter_notes() {
        let step = document.get_tree().get_depth(node);
        let contains_node = |side: &Side| {
            document.generation.get_sequence(*side).tokens.get(step).is_some_and(|token| token.node == node)
        };
        let action = match [Side::Guided, Side::Baseline].into_iter().find(contains_node) {
            Some(side) => Action::Navigate(Navigation::Step(side, step)),
            None => Action::Edit(EditAction::RestorePrefix(node)),
        };
        items.push(PickerItem::new(
            format!("✎ step {}", step + 1),
            format!("{note:.PREVIEW_LENGTH$}"),
            action,
        ));
    }
    if !document.get_config().prefix_tokens.is_empty() {
        let detail = "of the forced tokens, so that the profile chooses from the start";
        items.push(PickerItem::new("Let go", detail, Action::Edit(EditAction::ClearPrefix)));
    }
    items.push(PickerItem::new(
        "Keep this…",
        "as a named branch",
        Action::OpenEditor(InputField::BranchName),
    ));
    items
}

/// The branch's guided text, or its prompt if its context is not the current one.
fn format_branch_preview(document: &mut Document, Branch { config, .. }: &Branch, mask: Mask) -> String {
    let tree_id = document.case.get_or_insert_tree(&config.context);
    if tree_id != document.generation.tree_id {
        return format!("› {:.PREVIEW_LENGTH$}", config.context.prompt);
    }
    let mut decode_text = |token_limit| {
        let tree = &mut document.case[tree_id];
        let last_node = Sequence::walk(tree, config, Side::Guided, Some(token_limit)).last_node;
        tree.get_text(last_node)
    };
    let prefix_length = config.prefix_tokens.len();
    let text = mask.apply(&decode_text(prefix_length + PREVIEW_LENGTH));
    let skipped_char_count =
        decode_text(prefix_length.saturating_sub(PREVIEW_CONTEXT_TOKENS)).chars().count();
    let start = text.char_indices().nth(skipped_char_count).map_or(0, |(start, _)| start);
    format!("{}{:.PREVIEW_LENGTH$}", if start > 0 { "…" } else { "" }, &text[start..])
}

pub fn list_case_items(storage: &Storage, keymap: &Keymap) -> Vec<PickerItem> {
    let builtin_items = BUILTIN_CASES.iter().map(|builtin_case| {
        let action = Action::File(FileAction::OpenCase(builtin_case.name.into()));
        PickerItem::new(builtin_case.name, format!("recorded: {}", builtin_case.description), action)
    });
    let file_detail = keymap.substitute_keys("that {save} or generate --save wrote");
    let file_item = PickerItem::new("A file…", file_detail, Action::OpenEditor(InputField::OpenPath));
    let session_items = storage.list_sessions().into_iter().map(|entry| {
        PickerItem::new("earlier work", entry.title.clone(), Action::File(FileAction::RestoreSession(entry)))
    });
    builtin_items.chain([file_item]).chain(session_items).collect()
}

pub fn list_export_items() -> Vec<PickerItem> {
    let build_item = |format: ExportFormat| {
        PickerItem::new(
            format.get_extension(),
            format.get_description(),
            Action::OpenEditor(InputField::ExportPath(format)),
        )
    };
    ExportFormat::ALL.map(build_item).into()
}
