//! The explorer. `input` maps a terminal event to an [`action::Action`], `handlers` apply it to the
//! [`App`], and `screen` lays out the read-only `widgets`.

mod action;
mod app;
mod color_mode;
mod dialog;
mod handlers;
mod input;
mod input_field;
mod keymap;
mod menus;
mod scheduler;
mod screen;
mod signals;
mod state;
mod svg;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod widgets;

pub use app::App;
pub use keymap::Keymap;
pub use state::{SCREENSHOT_SIZE, parse_playback_rate};
pub use svg::render_screenshot;
pub use terminal::run_explorer;
pub use theme::{DisplayOptions, Theme};
