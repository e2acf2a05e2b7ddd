//! The process's one CUDA device and stream, and kernel launches on it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use candle_core::cuda::cudarc::driver::result::{self, device, mem_pool};
use candle_core::cuda::cudarc::driver::{
    CudaFunction, CudaModule, CudaStream, DevicePtr, LaunchConfig, PushKernelArg, sys,
};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{DType, Device, Error, Result, Shape, Storage, Tensor, bail};

/// Written by `build.rs`: `MODULES` and `COMPUTE_CAPABILITY`.
mod ptx {
    include!(concat!(env!("OUT_DIR"), "/ptx.rs"));
}

pub struct Runtime {
    pub device: Device,
    pub(super) stream: Arc<CudaStream>,
    modules: Vec<Arc<CudaModule>>,
    functions: Mutex<HashMap<String, CudaFunction>>,
}

pub fn get_runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(Runtime::new);
    RUNTIME.as_ref().map_err(Error::msg)
}

/// Whether the first visible GPU can run this build's kernels. It creates no context, so it takes no GPU memory.
pub fn has_supported_device() -> bool {
    use sys::CUdevice_attribute::*;

    let query_capability = || {
        result::init()?;
        let handle = device::get(0)?;
        // SAFETY: the driver has just returned this handle.
        let [major, minor] =
            [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR]
                .map(|attribute| unsafe { device::get_attribute(handle, attribute) });
        Ok::<_, result::DriverError>((10 * major? + minor?) as usize)
    };
    // From 9.0 on, the target is architecture-specific, as in `sm_90a`, and later cards cannot load its PTX.
    query_capability().is_ok_and(|capability| match ptx::COMPUTE_CAPABILITY {
        target @ ..90 => capability >= target,
        target => capability == target,
    })
}

/// Whether the kernels can take `tensor`: it is on the GPU and needs no gradient.
pub fn is_fusable(tensor: &Tensor) -> bool {
    tensor.device().is_cuda() && !tensor.track_op()
}

impl Runtime {
    fn new() -> Result<Self> {
        let device = Device::new_cuda_with_stream(0)?;
        let stream = device.as_cuda_device()?.cuda_stream();
        // SAFETY: all work goes to this one stream, which orders it without events.
        unsafe { stream.context().disable_event_tracking() };
        let modules = ptx::MODULES.iter().map(|&ptx| stream.context().load_module(ptx.into()).w());
        let runtime =
            Self { modules: modules.collect::<Result<_>>()?, device, stream, functions: Mutex::default() };
        if let Some(pool) = runtime.get_memory_pool()? {
            // By default the pool frees its memory at each synchronization, which is each step.
            let (attribute, mut threshold) =
                (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            // SAFETY: this attribute is a u64.
            unsafe { mem_pool::set_attribute(pool, attribute, (&raw mut threshold).cast()) }.w()?;
        }
        Ok(runtime)
    }

    fn get_memory_pool(&self) -> Result<Option<sys::CUmemoryPool>> {
        let context = self.stream.context();
        // SAFETY: the context keeps its device handle valid.
        context
            .has_async_alloc()
            .then(|| unsafe { device::get_mem_pool(context.cu_device()) }.w())
            .transpose()
    }

    /// In bytes, counting what unloaded models have left in the allocator's pool.
    pub fn get_free_memory(&self) -> Result<u64> {
        self.stream.synchronize().w()?;
        if let Some(pool) = self.get_memory_pool()? {
            // SAFETY: the device's pool is never destroyed, and live allocations are not trimmed.
            unsafe { mem_pool::trim_to(pool, 0) }.w()?;
        }
        Ok(self.stream.context().mem_get_info().w()?.0 as u64)
    }

    /// bf16 arithmetic starts with Ampere. A build runs only on devices at or above its target.
    pub fn supports_bf16(&self) -> bool {
        ptx::COMPUTE_CAPABILITY >= 80
    }

    /// # Safety
    /// A kernel must write every element before one is read.
    pub unsafe fn allocate(&self, shape: impl Into<Shape>, dtype: DType) -> Result<Tensor> {
        // SAFETY: by the caller's promise.
        unsafe { Tensor::empty(shape, dtype, &self.device) }
    }

    /// Each argument is a device pointer, or a narrower value in its low bits.
    ///
    /// # Safety
    /// `arguments` must match the kernel's parameters, and point to buffers of the sizes that it accesses.
    pub unsafe fn launch(&self, name: &str, config: LaunchConfig, arguments: &[u64]) -> Result<()> {
        let mut functions = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if !functions.contains_key(name) {
            let function = self.modules.iter().find_map(|module| module.load_function(name).ok());
            let Some(function) = function else { bail!("this build has no CUDA kernel {name}") };
            functions.insert(name.into(), function);
        }
        let mut launch = self.stream.launch_builder(&functions[name]);
        for argument in arguments {
            launch.arg(argument);
        }
        // SAFETY: by the caller's promise. Frees are ordered on the same stream, so a buffer that is
        // dropped after this call outlives the kernel.
        unsafe { launch.launch(config) }.w().map(drop)
    }
}

pub fn build_launch_config([x, y]: [usize; 2], thread_count: usize) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (x as u32, y as u32, 1),
        block_dim: (thread_count as u32, 1, 1),
        shared_mem_bytes: 0,
    }
}

/// For an elementwise kernel with `blockIdx.x` as the row. With few rows each element gets a thread,
/// for latency; with many, each thread gets several, for throughput.
pub fn build_row_launch_config(row_count: usize, width: usize) -> LaunchConfig {
    let elements_per_thread = if row_count < 64 { 1 } else { 4 };
    build_launch_config([row_count, width.div_ceil(256 * elements_per_thread)], 256)
}

/// The device address of a contiguous tensor of `dtype`, or null for `None`.
pub fn get_pointer<'a>(tensor: impl Into<Option<&'a Tensor>>, dtype: DType) -> Result<u64> {
    fn get_address<T>(slice: &candle_core::cuda::cudarc::driver::CudaSlice<T>) -> u64 {
        slice.device_ptr(slice.stream()).0
    }
    let Some(tensor) = tensor.into() else { return Ok(0) };
    let (storage, layout) = tensor.storage_and_layout();
    let storage = match &*storage {
        Storage::Cuda(storage) if layout.is_contiguous() && tensor.dtype() == dtype => storage,
        _ => bail!("a CUDA kernel expected a contiguous {dtype:?} tensor on the GPU, and got {layout:?}"),
    };
    let address = match &storage.slice {
        CudaStorageSlice::F32(slice) => get_address(slice),
        CudaStorageSlice::F16(slice) => get_address(slice),
        CudaStorageSlice::BF16(slice) => get_address(slice),
        CudaStorageSlice::U32(slice) => get_address(slice),
        CudaStorageSlice::I64(slice) => get_address(slice),
        _ => bail!("no CUDA kernel takes {dtype:?}"),
    };
    Ok(address + (layout.start_offset() * dtype.size_in_bytes()) as u64)
}
