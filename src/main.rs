//! The `steerscope` command.

/// The system's allocator hands large blocks back at once, and faulting them in again took a third
/// of a training's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    steerscope::main()
}
