//! Builds the items of each menu.

mod cases;
mod guidance;
mod settings;

pub use cases::{list_branch_items, list_case_items, list_export_items, list_suppressed_token_items};
pub use guidance::{list_comparison_items, list_method_items, list_profile_items};
pub use settings::{list_color_mode_items, list_example_items, list_model_items, list_setting_items};
