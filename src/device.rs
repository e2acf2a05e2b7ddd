//! The device that models run on, and the host memory that is available to them.

use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    /// The SIMD kernels, with f32 activations.
    #[default]
    Cpu,
    /// 16-bit GEMMs. Requires the `cuda` cargo feature.
    Cuda,
    /// 16-bit GEMMs. Requires the `metal` cargo feature.
    Metal,
}

impl Device {
    /// The value of `--device`.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Metal => "metal",
        }
    }

    /// The host memory that weights may use, in bytes. `None` on a GPU, or if it is unknown.
    pub fn get_available_memory(self) -> Option<u64> {
        get_free_host_memory().filter(|_| self == Self::Cpu)
    }
}

/// In bytes, within any cgroup limit.
pub fn get_free_host_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    // Other systems compress and swap on demand, so their reported available memory is not a limit.
    let available_bytes = match cfg!(target_os = "linux") {
        true => system.available_memory() + system.free_swap(),
        false => system.total_memory(),
    };
    // A Slurm job's limit is set on the cgroup of this process, not on the root cgroup.
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limits = system.process(pid).and_then(|process| process.cgroup_limits());
    let cgroup_bytes = limits.map(|limits| limits.total_memory.saturating_sub(limits.rss) + limits.free_swap);
    Some(available_bytes.min(cgroup_bytes.unwrap_or(available_bytes)))
        .filter(|&available_bytes| available_bytes > 0)
}

pub fn check_memory_limit(
    name: &str,
    required_bytes: u64,
    available_bytes: Option<u64>,
) -> Result<(), Error> {
    match available_bytes {
        Some(available_bytes) if available_bytes < required_bytes => {
            Err(Error::InsufficientMemory { name: name.into(), required_bytes, available_bytes })
        }
        _ => Ok(()),
    }
}
