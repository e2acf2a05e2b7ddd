//! The state of the modal dialogs.

mod editor;
mod picker;

pub use editor::Editor;
pub use picker::{Picker, PickerItem, SelectionMode};

pub enum Dialog {
    Picker(Picker),
    Editor(Box<Editor>),
    Help { scroll_offset: usize },
}
