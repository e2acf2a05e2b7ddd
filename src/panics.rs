//! Converts panics to errors: the worker's, and those of libraries that parse a corrupt file.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Returns the message of any panic in `operation` as the error.
pub fn catch_panic<T>(operation: impl FnOnce() -> T) -> Result<T, String> {
    let was_catching = IS_CATCHING.replace(true);
    let result = catch_unwind(AssertUnwindSafe(operation));
    IS_CATCHING.set(was_catching);
    result.map_err(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        message.unwrap_or("no message").into()
    })
}

/// Stops a caught panic from also being printed. The hook is process-wide, so the library never sets it.
pub fn install_panic_hook() {
    let previous_hook = take_hook();
    set_hook(Box::new(move |panic| {
        if !IS_CATCHING.get() {
            previous_hook(panic);
        }
    }));
}
