// 16-bit float types and reductions that the kernels share.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "steerscope needs compute capability 7.5 or higher"
#endif

// Defines an entry point for each 16-bit type that the target supports.
#if __CUDA_ARCH__ >= 800
#define FOR_EACH_DTYPE(DEFINE) DEFINE(f16, __half) DEFINE(bf16, __nv_bfloat16)
#else
#define FOR_EACH_DTYPE(DEFINE) DEFINE(f16, __half)
#endif

constexpr unsigned FULL_WARP = 0xffffffffu;

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Reduces in a fixed order and returns the result to every thread. blockDim.x is a multiple of 32.
template <typename Operator>
__device__ float reduce_block(float value, float identity, Operator combine) {
  __shared__ float warp_results[32];
  const int lane = threadIdx.x % 32;
  for (int mask = 16; mask > 0; mask /= 2) value = combine(value, __shfl_xor_sync(FULL_WARP, value, mask));
  // A previous call may still be reading warp_results.
  __syncthreads();
  if (lane == 0) warp_results[threadIdx.x / 32] = value;
  __syncthreads();
  value = lane < blockDim.x / 32 ? warp_results[lane] : identity;
  for (int mask = 16; mask > 0; mask /= 2) value = combine(value, __shfl_xor_sync(FULL_WARP, value, mask));
  return value;
}
