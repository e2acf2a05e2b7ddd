// Attention over ragged batches whose keys and values are scattered over the slots of one KV cache.
//
// Heads are stored `head_stride` apart: head_dim padded with zeros to a multiple of 8, so that every
// load is 16 bytes. A slot holds num_kv_heads keys, then as many values.
#include "common.cuh"

// Applies RoPE if `cos` is not null, and splits each f32 row into its queries and its cache slot.
template <typename T>
__device__ void rotate_and_cache(const float *__restrict__ input, const float *__restrict__ cos,
                                 const float *__restrict__ sin, const unsigned *__restrict__ row_slots,
                                 T *__restrict__ queries, T *__restrict__ kv_cache, int num_heads,
                                 int num_kv_heads, int head_dim, int head_stride) {
  const size_t row = blockIdx.x, slot = row_slots[row];
  const int total_heads = num_heads + 2 * num_kv_heads, half = head_dim / 2;
#pragma unroll 4
  for (int index = blockIdx.y * blockDim.x + threadIdx.x; index < total_heads * head_stride;
       index += gridDim.y * blockDim.x) {
    const int head = index / head_stride, dim = index % head_stride;
    const float *source = input + (row * total_heads + head) * head_dim;
    float value = dim < head_dim ? source[dim] : 0.f;
    if (cos && dim < head_dim && head < num_heads + num_kv_heads) {
      const size_t angle = row * half + (dim < half ? dim : dim - half);
      value = value * cos[angle] + (dim < half ? -source[dim + half] : source[dim - half]) * sin[angle];
    }
    if (head < num_heads) {
      queries[row * num_heads * head_stride + index] = T(value);
    } else {
      kv_cache[(slot * 2 * num_kv_heads + head - num_heads) * head_stride + dim] = T(value);
    }
  }
}

// 16 queries of one sequence. Those that share a KV head are numbered token * group_size + head.
struct Tile {
  unsigned first_row, row_count, first_key, key_count, first_query;
};

// accumulator (16 x 8) += a (16 x 8) * b (8 x 8). Lane 4g + t holds columns 2t and 2t + 1 of rows g
// and g + 8 of `a` and `accumulator`, and rows 2t and 2t + 1 of column g of `b` (PTX ISA, mma.m16n8k8).
template <typename T> __device__ void mma(float (&accumulator)[4], unsigned a_low, unsigned a_high, unsigned b);
template <typename T> __device__ unsigned pack(float low, float high);

#define DEFINE_MMA(NAME, T)                                                                              \
  template <> __device__ void mma<T>(float(&c)[4], unsigned a_low, unsigned a_high, unsigned b) {        \
    asm("mma.sync.aligned.m16n8k8.row.col.f32." #NAME "." #NAME ".f32"                                   \
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"                                           \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                 \
        : "r"(a_low), "r"(a_high), "r"(b));                                                              \
  }                                                                                                      \
  template <> __device__ unsigned pack<T>(float low, float high) {                                       \
    const T pair[2] = {T(low), T(high)};                                                                 \
    unsigned word;                                                                                       \
    memcpy(&word, pair, 4);                                                                              \
    return word;                                                                                         \
  }
FOR_EACH_DTYPE(DEFINE_MMA)

struct alignas(16) Vector {
  unsigned words[4];
};

template <typename T> __device__ Vector load_vector(const T *head, int dim, int head_stride) {
  return dim < head_stride ? *reinterpret_cast<const Vector *>(head + dim) : Vector{};
}

// FlashAttention's online softmax (Dao et al., 2022). One block per tile and KV head; its warps take
// turns at 16 keys each, and are merged in shared memory. Operands go from global memory straight to
// registers: a dot product does not depend on the order of the dimensions, so each lane takes 8 in a row.
template <typename T, int MAX_DIM>
__device__ void attend(const T *__restrict__ queries, const T *__restrict__ kv_cache,
                       const unsigned *__restrict__ key_slots, const Tile *__restrict__ tiles,
                       T *__restrict__ output, int num_heads, int num_kv_heads, int head_dim,
                       int head_stride, int is_causal, int window) {
  const Tile tile = tiles[blockIdx.x];
  const int kv_head = blockIdx.y, group_size = num_heads / num_kv_heads;
  const int warp = threadIdx.x / 32, warp_count = blockDim.x / 32, lane = threadIdx.x % 32;
  const int g = lane / 4, t = lane % 4;
  const int query_count = min(16, int(tile.row_count * group_size - tile.first_query));
  auto get_token = [&](int query) { return int(tile.first_query + query) / group_size; };
  auto get_head_index = [&](int query) {
    return size_t(tile.first_row + get_token(query)) * num_heads + kv_head * group_size +
           (tile.first_query + query) % group_size;
  };
  auto count_visible_keys = [&](int query) {
    return int(tile.key_count) - (is_causal ? int(tile.row_count) - 1 - get_token(query) : 0);
  };
  const int key_end = count_visible_keys(query_count - 1);
  // Queries and keys past the end repeat the last one, and are then masked or not stored.
  auto get_key = [&](int key) {
    const size_t slot = key_slots[tile.first_key + min(key, key_end - 1)];
    return kv_cache + (slot * 2 * num_kv_heads + kv_head) * head_stride;
  };

  Vector q[2][MAX_DIM / 32];
  int visible_keys[2];
#pragma unroll
  for (int r = 0; r < 2; r++) {
    const int query = min(g + 8 * r, query_count - 1);
    visible_keys[r] = count_visible_keys(query);
#pragma unroll
    for (int c = 0; c < MAX_DIM / 32; c++) {
      q[r][c] = load_vector(queries + get_head_index(query) * head_stride, 32 * c + 8 * t, head_stride);
    }
  }

  const float scale = rsqrtf(head_dim) * 1.44269504f;
  // The maximum starts finite, since a warp may see only masked keys.
  float maximum[2] = {-1e30f, -1e30f}, total[2] = {}, mixed[MAX_DIM / 64][8][4] = {};
  for (int first = 16 * warp; first < key_end; first += 16 * warp_count) {
    Vector k[2][MAX_DIM / 32], v[2][2][MAX_DIM / 64];
#pragma unroll
    for (int n = 0; n < 2; n++) {
      const T *key = get_key(first + 8 * n + g);
#pragma unroll
      for (int c = 0; c < MAX_DIM / 32; c++) k[n][c] = load_vector(key, 32 * c + 8 * t, head_stride);
#pragma unroll
      for (int e = 0; e < 2; e++) {
        const T *value = get_key(first + 8 * n + 2 * t + e) + num_kv_heads * head_stride;
#pragma unroll
        for (int c = 0; c < MAX_DIM / 64; c++) v[n][e][c] = load_vector(value, 64 * c + 8 * g, head_stride);
      }
    }
    float scores[2][4] = {};
#pragma unroll
    for (int c = 0; c < MAX_DIM / 32; c++) {
#pragma unroll
      for (int w = 0; w < 4; w++) {
#pragma unroll
        for (int n = 0; n < 2; n++) mma<T>(scores[n], q[0][c].words[w], q[1][c].words[w], k[n][c].words[w]);
      }
    }
    unsigned weights[2][2];
#pragma unroll
    for (int r = 0; r < 2; r++) {
      float masked[4], next_maximum = maximum[r];
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const int distance = visible_keys[r] - (first + 8 * (i / 2) + 2 * t + i % 2);
        const bool is_visible = distance > 0 && distance <= window;
        masked[i] = is_visible ? scores[i / 2][2 * r + i % 2] * scale : -INFINITY;
        next_maximum = fmaxf(next_maximum, masked[i]);
      }
      next_maximum = fmaxf(next_maximum, __shfl_xor_sync(FULL_WARP, next_maximum, 1));
      next_maximum = fmaxf(next_maximum, __shfl_xor_sync(FULL_WARP, next_maximum, 2));
      const float correction = exp2f(maximum[r] - next_maximum);
      maximum[r] = next_maximum;
      total[r] *= correction;
#pragma unroll
      for (int n = 0; n < 2; n++) {
        const float low = exp2f(masked[2 * n] - next_maximum), high = exp2f(masked[2 * n + 1] - next_maximum);
        total[r] += low + high;
        weights[n][r] = pack<T>(low, high);
      }
#pragma unroll
      for (int i = 0; i < MAX_DIM / 4; i++) mixed[i / 16][i / 2 % 8][2 * r + i % 2] *= correction;
    }
#pragma unroll
    for (int n = 0; n < 2; n++) {
#pragma unroll
      for (int i = 0; i < MAX_DIM / 8; i++) {
        // Dimension 64c + 8g + j of two consecutive keys, in one word.
        const int c = i / 8, j = i % 8;
        const unsigned pair =
            __byte_perm(v[n][0][c].words[j / 2], v[n][1][c].words[j / 2], j % 2 ? 0x7632 : 0x5410);
        mma<T>(mixed[c][j], weights[n][0], weights[n][1], pair);
      }
    }
  }

  // Per warp and query: the dimensions, the maximum, the total, and padding against bank conflicts.
  constexpr int ROW = MAX_DIM + 3;
  extern __shared__ float partials[];
#pragma unroll
  for (int r = 0; r < 2; r++) {
    float *partial = partials + (16 * warp + g + 8 * r) * ROW;
    total[r] += __shfl_xor_sync(FULL_WARP, total[r], 1);
    total[r] += __shfl_xor_sync(FULL_WARP, total[r], 2);
    if (t == 0) partial[MAX_DIM] = maximum[r], partial[MAX_DIM + 1] = total[r];
#pragma unroll
    for (int i = 0; i < MAX_DIM / 4; i++) {
      const int c = i / 16, j = i / 2 % 8, e = i % 2;
      partial[64 * c + 8 * (2 * t + e) + j] = mixed[c][j][2 * r + e];
    }
  }
  __syncthreads();
  for (int query = warp; query < query_count; query += warp_count) {
    float highest = -1e30f, denominator = 0, sums[MAX_DIM / 32] = {};
    for (int w = 0; w < warp_count; w++) highest = fmaxf(highest, partials[(16 * w + query) * ROW + MAX_DIM]);
    for (int w = 0; w < warp_count; w++) {
      const float *partial = partials + (16 * w + query) * ROW, weight = exp2f(partial[MAX_DIM] - highest);
      denominator += weight * partial[MAX_DIM + 1];
#pragma unroll
      for (int c = 0; c < MAX_DIM / 32; c++) sums[c] += weight * partial[32 * c + lane];
    }
    T *head = output + get_head_index(query) * head_dim;
#pragma unroll
    for (int c = 0; c < MAX_DIM / 32; c++) {
      if (32 * c + lane < head_dim) head[32 * c + lane] = T(sums[c] / denominator);
    }
  }
}

#define DEFINE_ATTEND(NAME, T, MAX_DIM)                                                                  \
  extern "C" __global__ void __launch_bounds__(128) attend_##MAX_DIM##_##NAME(                           \
      const T *queries, const T *kv_cache, const unsigned *key_slots, const Tile *tiles, T *output,      \
      int num_heads, int num_kv_heads, int head_dim, int head_stride, int is_causal, int window) {       \
    attend<T, MAX_DIM>(queries, kv_cache, key_slots, tiles, output, num_heads, num_kv_heads, head_dim,   \
                       head_stride, is_causal, window);                                                  \
  }
#define DEFINE(NAME, T)                                                                                  \
  extern "C" __global__ void rotate_and_cache_##NAME(                                                    \
      const float *input, const float *cos, const float *sin, const unsigned *row_slots, T *queries,     \
      T *kv_cache, int num_heads, int num_kv_heads, int head_dim, int head_stride) {                     \
    rotate_and_cache(input, cos, sin, row_slots, queries, kv_cache, num_heads, num_kv_heads, head_dim,   \
                     head_stride);                                                                       \
  }                                                                                                      \
  DEFINE_ATTEND(NAME, T, 64) DEFINE_ATTEND(NAME, T, 128) DEFINE_ATTEND(NAME, T, 256)
FOR_EACH_DTYPE(DEFINE)
