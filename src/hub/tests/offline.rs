//! Sets `HF_HUB_OFFLINE` for the unit tests, since a mutated case file can name any model on the hub.

use super::*;

/// A constructor, which runs before the test harness starts any thread.
#[allow(unsafe_code)]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
#[cfg_attr(not(any(target_vendor = "apple", windows)), unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = set_offline_variable;

#[allow(unsafe_code)]
extern "C" fn set_offline_variable() {
    // SAFETY: the process has one thread before `main`.
    unsafe { std::env::set_var("HF_HUB_OFFLINE", "1") }
}

#[test]
fn unit_tests_run_offline() {
    assert!(Hub::from_environment(crate::device::Device::Cpu).is_offline);
}
