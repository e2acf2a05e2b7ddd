// Norms and activations. They read f32 and write the 16-bit input of the next GEMM.
#include "common.cuh"

// One block per row. Layer norm if `bias` is not null, and RMS norm otherwise. `stream` receives the
// next residual in f32: the normalized row if `is_post_norm`, and otherwise input + residual.
template <typename T>
__device__ void add_and_normalize(const float *input, const float *residual, const float *weight,
                                  const float *bias, float *stream, T *output, int width, float epsilon,
                                  int is_post_norm) {
  const size_t row = size_t(blockIdx.x) * width;
  float moment = 0;
#pragma unroll 4
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    const float sum = input[row + column] + (residual ? residual[row + column] : 0.f);
    stream[row + column] = sum;
    moment += bias ? sum : sum * sum;
  }
  moment = reduce_block(moment, 0, Sum()) / width;
  const float mean = bias ? moment : 0.f;
  if (bias) {
    float squares = 0;
    for (int column = threadIdx.x; column < width; column += blockDim.x) {
      squares += (stream[row + column] - mean) * (stream[row + column] - mean);
    }
    moment = reduce_block(squares, 0, Sum()) / width;
  }
  const float scale = rsqrtf(moment + epsilon);
#pragma unroll 4
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    const float value = (stream[row + column] - mean) * scale * weight[column] + (bias ? bias[column] : 0.f);
    output[row + column] = T(value);
    if (is_post_norm) stream[row + column] = value;
  }
}

// The order of `Activation` in ops/layers.rs.
enum Activation { GELU, TANH_GELU, GATED_SILU };

// blockIdx.x is the row. `width` is that of the output, half the input's for GATED_SILU.
template <typename T>
__device__ void activate(const float *__restrict__ input, T *__restrict__ output, int width, int activation) {
  const size_t row = size_t(blockIdx.x) * width;
#pragma unroll 4
  for (int column = blockIdx.y * blockDim.x + threadIdx.x; column < width; column += gridDim.y * blockDim.x) {
    float value;
    if (activation == GATED_SILU) {
      const float gate = input[2 * row + column];
      value = gate / (1.f + expf(-gate)) * input[2 * row + width + column];
    } else {
      const float x = input[row + column];
      const float sign = activation == GELU ? erff(x * 0.70710678f)
                                            : tanhf(0.79788456f * (x + 0.044715f * x * x * x));
      value = 0.5f * x * (1.f + sign);
    }
    output[row + column] = T(value);
  }
}

#define DEFINE(NAME, T)                                                                                  \
  extern "C" __global__ void add_and_normalize_##NAME(                                                   \
      const float *__restrict__ input, const float *__restrict__ residual,                               \
      const float *__restrict__ weight, const float *__restrict__ bias, float *__restrict__ stream,      \
      T *__restrict__ output, int width, float epsilon, int is_post_norm) {                              \
    add_and_normalize(input, residual, weight, bias, stream, output, width, epsilon, is_post_norm);      \
  }                                                                                                      \
  extern "C" __global__ void activate_##NAME(const float *input, T *output, int width, int activation) { \
    activate(input, output, width, activation);                                                          \
  }
FOR_EACH_DTYPE(DEFINE)
