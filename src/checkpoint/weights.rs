//! An index of a checkpoint's tensors by their transformers names, for safetensors, GGUF and PyTorch
//! pickles.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::pickle::PthTensors;
use candle_core::quantized::{GgmlDType, ggml_file};
use candle_core::{DType, Device, Error, Result, Shape, Tensor, bail};
use memmap2::{Mmap, MmapOptions};
use safetensors::SafeTensors;

/// A base model is saved without the prefix that its tensors have in a model with a head.
const BASE_MODEL_PREFIXES: [&str; 4] = ["transformer.", "bert.", "roberta.", "distilbert."];

pub struct Weights(pub HashMap<String, TensorInfo>);

pub struct TensorInfo {
    pub storage_type: StorageType,
    pub shape: Shape,
    pub location: TensorLocation,
}

pub enum TensorLocation {
    /// `interleaved_heads` is the head count of a Q or K weight in llama.cpp's RoPE order, where the rows of
    /// the two halves of each head alternate.
    Bytes {
        file: Arc<File>,
        start: u64,
        interleaved_heads: Option<usize>,
    },
    Pickle(Arc<PthTensors>, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StorageType {
    Float(DType),
    Quantized(GgmlDType),
    Unsupported,
}

/// The bytes of one tensor, in its storage type.
pub struct RawTensor {
    pub storage_type: StorageType,
    pub shape: Shape,
    data: Box<dyn AsRef<[u8]>>,
}

impl Weights {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut weights = Self(HashMap::new());
        for path in paths {
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("safetensors") => weights.add_safetensors(path)?,
                Some("ckpt") => weights.add_pickle(path, Some("state_dict"))?,
                _ => weights.add_pickle(path, None)?,
            }
        }
        Ok(weights)
    }

    fn add_safetensors(&mut self, path: &Path) -> Result<()> {
        let file = Arc::new(File::open(path)?);
        let (header_length, metadata) =
            SafeTensors::read_metadata(&map_file(&file, &mut MmapOptions::new())?)?;
        for (name, info) in metadata.tensors() {
            let start = (size_of::<u64>() + header_length + info.data_offsets.0) as u64;
            let storage_type = match DType::try_from(info.dtype) {
                Ok(dtype @ (DType::F32 | DType::F16 | DType::BF16)) => StorageType::Float(dtype),
                _ => StorageType::Unsupported,
            };
            let location = TensorLocation::Bytes { file: file.clone(), start, interleaved_heads: None };
            self.0.insert(name, TensorInfo { storage_type, shape: info.shape.clone().into(), location });
        }
        Ok(())
    }

    fn add_pickle(&mut self, path: &Path, key: Option<&str>) -> Result<()> {
        let pickle = Arc::new(PthTensors::new(path, key)?);
        for (name, info) in pickle.tensor_infos() {
            let (shape, location) =
                (info.layout.shape().clone(), TensorLocation::Pickle(pickle.clone(), name.clone()));
            self.0.insert(
                name.clone(),
                TensorInfo { storage_type: StorageType::Float(DType::F32), shape, location },
            );
        }
        Ok(())
    }

    /// Rejects shapes whose element count could overflow, which a corrupt header can declare.
    pub fn validate_shapes(self) -> Result<Self> {
        let count_elements =
            |info: &TensorInfo| info.shape.dims().iter().map(|&dim| dim.max(1) as f64).product::<f64>();
        match self.0.iter().find(|(_, info)| count_elements(info) > 1e12) {
            Some((name, info)) => bail!("{name} has shape {:?}; expected at most 1e12 elements", info.shape),
            None => Ok(self),
        }
    }

    fn get_info(&self, name: &str) -> Option<&TensorInfo> {
        self.0
            .get(name)
            .or_else(|| self.0.get(BASE_MODEL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))?))
    }

    pub fn has_tensor(&self, name: &str) -> bool {
        self.get_info(name).is_some()
    }

    /// Memory-maps only this tensor, so that the whole checkpoint is never resident beside its packed copy.
    pub fn read_tensor(&self, name: &str) -> Result<RawTensor> {
        let Some(TensorInfo { storage_type, shape, location }) = self.get_info(name) else {
            bail!("the weights have no tensor {name}")
        };
        let byte_count = match *storage_type {
            StorageType::Float(dtype) => shape.elem_count() * dtype.size_in_bytes(),
            StorageType::Quantized(ggml_dtype) => {
                shape.elem_count() / ggml_dtype.block_size() * ggml_dtype.type_size()
            }
            StorageType::Unsupported => {
                bail!("{name} has an unsupported dtype; expected f32, f16 or bf16")
            }
        };
        let data: Box<dyn AsRef<[u8]>> = match location {
            TensorLocation::Pickle(pickle, name) => {
                let tensor = pickle
                    .get(name)?
                    .ok_or_else(|| Error::msg(format!("cannot read {name} from the pickle")))?;
                Box::new(
                    bytemuck::cast_slice(&tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?)
                        .to_vec(),
                )
            }
            TensorLocation::Bytes { file, start, .. }
                if start.saturating_add(byte_count as u64) > file.metadata()?.len() =>
            {
                bail!(
                    "the file is truncated: {name} needs {byte_count} bytes at offset {start}; download it again"
                )
            }
            TensorLocation::Bytes { file, start, interleaved_heads } => {
                let bytes = map_file(file, MmapOptions::new().offset(*start).len(byte_count))?;
                match interleaved_heads {
                    Some(head_count) => Box::new(deinterleave_heads(&bytes, shape.dim(0)?, *head_count)?),
                    None => Box::new(bytes),
                }
            }
        };
        Ok(RawTensor { storage_type: *storage_type, shape: shape.clone(), data })
    }

    /// Loads the tensor in f32 on `device`.
    pub fn load_tensor(&self, name: &str, device: &Device) -> Result<Tensor> {
        self.read_tensor(name)?.to_tensor(device, DType::F32)
    }
}

fn deinterleave_heads(bytes: &[u8], row_count: usize, head_count: usize) -> Result<Vec<u8>> {
    if bytes.is_empty() || head_count == 0 || !row_count.is_multiple_of(2 * head_count) {
        bail!(
            "a Q or K weight has {row_count} rows; expected a positive multiple of 2 × head_count={head_count}"
        );
    }
    let row_bytes = bytes.len() / row_count;
    let halves = bytes
        .chunks(bytes.len() / head_count)
        .flat_map(|head| [0, 1].map(|half| head.chunks(row_bytes).skip(half).step_by(2)));
    Ok(halves.flatten().collect::<Vec<_>>().concat())
}

#[allow(unsafe_code)]
fn map_file(file: &File, options: &mut MmapOptions) -> Result<Mmap> {
    // SAFETY: the mapping is read-only and lives only during loading. The hub cache never modifies a file in
    // place.
    Ok(unsafe { options.map(file) }?)
}

impl RawTensor {
    pub fn as_bytes(&self) -> &[u8] {
        (*self.data).as_ref()
    }

    /// `(out_features, in_features)` of a linear layer's weight.
    pub fn get_linear_shape(&self, is_transposed: bool) -> Result<(usize, usize)> {
        self.shape.dims2().map(|(a, b)| if is_transposed { (b, a) } else { (a, b) })
    }

    pub fn to_tensor(&self, device: &Device, dtype: DType) -> Result<Tensor> {
        let dims = self.shape.dims();
        let tensor = match self.storage_type {
            StorageType::Float(stored_dtype) => {
                Tensor::from_raw_buffer(self.as_bytes(), stored_dtype, dims, device)?
            }
            StorageType::Quantized(ggml_dtype) => {
                ggml_file::qtensor_from_ggml(ggml_dtype, self.as_bytes(), dims.into(), &Device::Cpu)?
                    .dequantize(device)?
            }
            StorageType::Unsupported => bail!("a tensor has an unsupported dtype; expected f32, f16 or bf16"),
        };
        tensor.to_dtype(dtype)
    }

    pub fn to_f32_vec(&self) -> Result<Vec<f32>> {
        self.to_tensor(&Device::Cpu, DType::F32)?.flatten_all()?.to_vec1()
    }
}
