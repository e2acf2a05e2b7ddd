//! The steps before any model is loaded: resolve its checkpoint, check memory and report progress.

use super::registry::validate_architecture;
use crate::checkpoint::{Checkpoint, ModelRole, ResolveRequest};
use crate::device::{Device, check_memory_limit, get_free_host_memory};
use crate::error::Error;
use crate::hub::Hub;
use crate::nn::{Backend, INITIAL_POOL_BYTES, compute_gpu_size, compute_packed_size, get_free_cuda_memory};
use crate::progress::{ProgressEvent, ProgressReporter};

/// Besides weights, a GPU holds the initial KV pool, the activations of a full batch and a GEMM workspace.
const GPU_RESERVE_BYTES: u64 = INITIAL_POOL_BYTES as u64 + (512 << 20);

/// A checkpoint that is on disk and fits in memory, with the backend for its role.
pub struct ResolvedModel<'a> {
    pub checkpoint: Checkpoint,
    pub backend: Backend,
    /// The memory that the weights need on the device.
    pub weight_bytes: u64,
    reporter: &'a dyn ProgressReporter,
}

impl ResolvedModel<'_> {
    /// Reports [`ProgressEvent::Loading`], then calls `load_model`.
    pub fn load<T>(
        &self,
        load_model: impl FnOnce(&Checkpoint, Backend) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.reporter.report_event(ProgressEvent::Loading { model: self.checkpoint.name.clone() });
        load_model(&self.checkpoint, self.backend.clone())
    }
}

/// Resolves each `(name, revision, role)`, and checks that all of them fit on `device` together.
pub fn resolve_models<'a, const N: usize>(
    requests: [(&str, Option<&str>, ModelRole); N],
    device: Device,
    reporter: &'a dyn ProgressReporter,
) -> Result<[ResolvedModel<'a>; N], Error> {
    let models = resolve_model_list(requests, device, reporter)?;
    Ok(models.try_into().unwrap_or_else(|_| unreachable!("each request adds one model")))
}

/// As [`resolve_models`], for any number of `requests`.
pub fn resolve_model_list<'a, 'r>(
    requests: impl IntoIterator<Item = (&'r str, Option<&'r str>, ModelRole)>,
    device: Device,
    reporter: &'a dyn ProgressReporter,
) -> Result<Vec<ResolvedModel<'a>>, Error> {
    // Created first, so that an unavailable device fails before any download.
    let backend = Backend::new(device)?;
    let hub = Hub::from_environment(device);
    let mut models = Vec::new();
    for (name, revision, role) in requests {
        let checkpoint = resolve_checkpoint(name, revision, role, &hub, reporter)?;
        let backend = match role {
            ModelRole::LanguageModel | ModelRole::Expert | ModelRole::ServedModel => backend.clone(),
            // On a GPU the classifier runs in f16, as in the thesis.
            ModelRole::Classifier | ModelRole::Encoder | ModelRole::Tokenizer => backend.clone().prefer_f16(),
        };
        let weight_bytes = match device {
            Device::Cpu => compute_packed_size(&checkpoint.open_weights()?),
            Device::Cuda | Device::Metal => compute_gpu_size(&checkpoint.open_weights()?),
        };
        models.push(ResolvedModel { checkpoint, backend, weight_bytes, reporter });
    }
    check_available_memory(&models, device).map(|()| models)
}

/// Finds the files of a model, and downloads those that are not cached. An architecture that does not
/// support `role` is rejected before its weights are downloaded.
pub fn resolve_checkpoint(
    name: &str,
    revision: Option<&str>,
    role: ModelRole,
    hub: &Hub,
    reporter: &dyn ProgressReporter,
) -> Result<Checkpoint, Error> {
    ResolveRequest { name, revision, role, hub, reporter, validate_architecture }.resolve()
}

fn check_available_memory(models: &[ResolvedModel], device: Device) -> Result<(), Error> {
    let weight_bytes: u64 = models.iter().map(|model| model.weight_bytes).sum();
    let names = models.iter().map(|model| model.checkpoint.name.as_str()).collect::<Vec<_>>().join(" with ");
    match device {
        // An expert that is an adapter has no weights of its own, and needs no KV pool.
        _ if weight_bytes == 0 => Ok(()),
        Device::Cpu => check_memory_limit(&names, weight_bytes, get_free_host_memory()),
        Device::Cuda => check_memory_limit(
            &format!("on the GPU, {names}"),
            weight_bytes + GPU_RESERVE_BYTES,
            get_free_cuda_memory(),
        ),
        // Apple GPUs share the host's memory.
        Device::Metal => check_memory_limit(&names, weight_bytes + GPU_RESERVE_BYTES, get_free_host_memory()),
    }
}
