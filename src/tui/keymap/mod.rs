//! Key bindings. The help, the hints and the messages read key names from the [`Keymap`], so they
//! always match it.

mod binding;
mod defaults;
mod key;
mod lookup;

pub use binding::InputMode;
pub use key::is_unmodified;
pub use lookup::Keymap;
