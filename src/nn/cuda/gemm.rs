//! Matrix products through cuBLASLt, for what candle's `matmul` lacks: f32 output from 16-bit
//! operands, a fused bias, and accumulation into part of a matrix.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, PoisonError};

use candle_core::cuda::cudarc::cublaslt::result::{self as lt, CublasError};
use candle_core::cuda::cudarc::cublaslt::sys;
use candle_core::{DType, Error, Result, Tensor, bail};

use super::runtime::{get_pointer, get_runtime};

/// NVIDIA's recommendation for Hopper, which is the largest.
const WORKSPACE_BYTES: usize = 32 << 20;

/// `input · weightᵀ + bias` in f32. `weight` is `[outputs, inputs]`, of the input's type.
pub fn multiply(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    multiply_as(input, weight, bias, DType::F32)
}

fn multiply_as(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    output_dtype: DType,
) -> Result<Tensor> {
    let ((row_count, inputs), (outputs, weight_inputs), dtype) =
        (input.dims2()?, weight.dims2()?, input.dtype());
    if inputs != weight_inputs || bias.is_some_and(|bias| bias.dims() != [outputs]) {
        bail!(
            "a weight of shape {:?} does not match its bias, or an input of {:?}",
            weight.dims(),
            input.dims()
        );
    }
    let shape = GemmShape {
        row_count,
        inputs,
        outputs,
        output_stride: outputs,
        is_weight_transposed: true,
        dtype,
        output_dtype,
    };
    // SAFETY: the shapes are checked above, and with a beta of 0 the output is written whole and never read.
    unsafe {
        let output = get_runtime()?.allocate((row_count, outputs), output_dtype)?;
        let pointers = [
            get_pointer(weight, dtype)?,
            get_pointer(input, dtype)?,
            get_pointer(&output, output_dtype)?,
            get_pointer(bias, output_dtype)?,
        ];
        run_gemm(shape, pointers, [1.0, 0.0])?;
        Ok(output)
    }
}

/// Adds `scale · input[rows] · lora_aᵀ · lora_b` to `output[rows]` from `first_column` on, in place.
/// `output` must share its storage with no other tensor.
pub fn add_lora(
    input: &Tensor,
    output: &Tensor,
    (rows, first_column): (Range<usize>, usize),
    (lora_a, lora_b, scale): (&Tensor, &Tensor, f32),
) -> Result<()> {
    let dtype = input.dtype();
    let (lora_a, lora_b) = (lora_a.to_dtype(dtype)?.contiguous()?, lora_b.to_dtype(dtype)?.contiguous()?);
    let reduced = multiply_as(&input.narrow(0, rows.start, rows.len())?, &lora_a, None, dtype)?;
    let (output, (rank, outputs)) = (output.narrow(0, rows.start, rows.len())?, lora_b.dims2()?);
    if rank != reduced.dim(1)? || first_column + outputs > output.dim(1)? {
        bail!("lora_B has shape {:?}, which does not match lora_A or its layer", lora_b.dims());
    }
    let shape = GemmShape {
        row_count: rows.len(),
        inputs: rank,
        outputs,
        output_stride: output.dim(1)?,
        is_weight_transposed: false,
        dtype,
        output_dtype: DType::F32,
    };
    let target = get_pointer(&output, DType::F32)? + (first_column * size_of::<f32>()) as u64;
    // SAFETY: the rows and columns are checked above.
    unsafe {
        run_gemm(
            shape,
            [get_pointer(&lora_b, dtype)?, get_pointer(&reduced, dtype)?, target, 0],
            [scale, 1.0],
        )
    }
}

/// All matrices are row-major. cuBLAS is column-major, so it computes the transposed product.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GemmShape {
    row_count: usize,
    inputs: usize,
    outputs: usize,
    output_stride: usize,
    /// The weight is `[outputs, inputs]`, and otherwise `[inputs, outputs]`.
    is_weight_transposed: bool,
    dtype: DType,
    output_dtype: DType,
}

struct Library {
    handle: sys::cublasLtHandle_t,
    workspace: Tensor,
    /// By shape, presence of a bias and pointer alignment. A heuristic query costs more than a launch.
    algorithms: HashMap<(GemmShape, bool, u32), sys::cublasLtMatmulAlgo_t>,
}

// SAFETY: a cuBLASLt handle is not tied to the thread that made it.
unsafe impl Send for Library {}

/// A cuBLASLt descriptor with its destructor.
struct Descriptor<T: Copy>(T, unsafe fn(T) -> std::result::Result<(), CublasError>);

impl<T: Copy> Drop for Descriptor<T> {
    fn drop(&mut self) {
        // SAFETY: the descriptor is destroyed once, and a launched kernel does not refer to it.
        let _ = unsafe { (self.1)(self.0) };
    }
}

/// `output = alpha · product + beta · output + bias`.
///
/// # Safety
/// `pointers` are the weight, input, output and bias (or null), with the sizes that `shape` gives.
unsafe fn run_gemm(shape: GemmShape, pointers: [u64; 4], [alpha, beta]: [f32; 2]) -> Result<()> {
    use sys::cublasLtMatmulDescAttributes_t::*;
    use sys::cublasLtMatmulPreferenceAttributes_t::*;

    static LIBRARY: LazyLock<Result<Mutex<Library>>> = LazyLock::new(|| {
        let workspace = Tensor::zeros(WORKSPACE_BYTES / 4, DType::F32, &get_runtime()?.device)?;
        Ok(Library {
            handle: lt::create_handle().map_err(Error::wrap)?,
            workspace,
            algorithms: HashMap::new(),
        }
        .into())
    });
    let mut library = LIBRARY.as_ref().map_err(Error::msg)?.lock().unwrap_or_else(PoisonError::into_inner);
    let (handle, workspace) = (library.handle, get_pointer(&library.workspace, DType::F32)?);
    let stream = get_runtime()?.stream.cu_stream();
    let [weight, input, output, bias] = pointers;
    let alignment = 1u32 << (weight | input | output | bias | 16).trailing_zeros();
    let create_layout = |dtype: DType, width: usize, height: usize, stride: usize| {
        let dtype = match dtype {
            DType::F16 => sys::cudaDataType::CUDA_R_16F,
            DType::BF16 => sys::cudaDataType::CUDA_R_16BF,
            _ => sys::cudaDataType::CUDA_R_32F,
        };
        lt::create_matrix_layout(dtype, width as u64, height as u64, stride as i64)
            .map(|layout| Descriptor(layout, lt::destroy_matrix_layout))
    };
    // SAFETY: each attribute has the type that cublasLt.h documents, and the caller vouches for the pointers.
    let mut launch = || unsafe {
        let GemmShape { row_count, inputs, outputs, dtype, .. } = shape;
        let (width, height) = if shape.is_weight_transposed { (inputs, outputs) } else { (outputs, inputs) };
        let a = create_layout(dtype, width, height, width)?;
        let b = create_layout(dtype, inputs, row_count, inputs)?;
        let c = create_layout(shape.output_dtype, outputs, row_count, shape.output_stride)?;
        let operation = Descriptor(
            lt::create_matmul_desc(
                sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                sys::cudaDataType::CUDA_R_32F,
            )?,
            lt::destroy_matmul_desc,
        );
        let set_attribute = |attribute, bytes: &[u8]| {
            lt::set_matmul_desc_attribute(operation.0, attribute, bytes.as_ptr().cast(), bytes.len())
        };
        // CUBLAS_OP_N is 0 and CUBLAS_OP_T is 1.
        set_attribute(CUBLASLT_MATMUL_DESC_TRANSA, &i32::from(shape.is_weight_transposed).to_ne_bytes())?;
        if bias != 0 {
            let epilogue = sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS as u32;
            set_attribute(CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue.to_ne_bytes())?;
            set_attribute(CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias.to_ne_bytes())?;
        }
        let key = (shape, bias != 0, alignment);
        let algorithm = match library.algorithms.get(&key) {
            Some(algorithm) => *algorithm,
            None => {
                let preference = Descriptor(lt::create_matmul_pref()?, lt::destroy_matmul_pref);
                let set_preference = |attribute, bytes: &[u8]| {
                    lt::set_matmul_pref_attribute(preference.0, attribute, bytes.as_ptr().cast(), bytes.len())
                };
                set_preference(
                    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                    &(WORKSPACE_BYTES as u64).to_ne_bytes(),
                )?;
                for attribute in [
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
                ] {
                    set_preference(attribute, &alignment.to_ne_bytes())?;
                }
                let best =
                    lt::get_matmul_algo_heuristic(handle, operation.0, a.0, b.0, c.0, c.0, preference.0)?;
                *library.algorithms.entry(key).or_insert(best.algo)
            }
        };
        lt::matmul(
            handle,
            operation.0,
            (&raw const alpha).cast(),
            (&raw const beta).cast(),
            weight as _,
            a.0,
            input as _,
            b.0,
            output as _,
            c.0,
            output as _,
            c.0,
            &algorithm,
            workspace as _,
            WORKSPACE_BYTES,
            stream.cast(),
        )
    };
    launch().map_err(|error: CublasError| {
        let GemmShape { row_count, inputs, outputs, .. } = shape;
        Error::msg(format!("cuBLASLt failed on a product of {row_count} × {inputs} × {outputs}: {error}"))
    })
}
