// Log-softmax statistics of whole logit rows, and a superset of their top-k and top-p tokens.
// The host ranks that superset with the code that it uses for a CPU model's rows.
#include "common.cuh"

enum Row { RAW, EXPERT, ANTI_EXPERT, PENALIZED, ROW_COUNT };

// Every field has 64 bits, as top_k.rs writes them.
struct Query {
  float *rows[ROW_COUNT];
  long long row_lengths[ROW_COUNT];
  // Offsets into `token_ids`: the tokens that are penalized, then those that must be selected.
  long long first_seen, first_required, required_end;
  long long vocab_size, top_k;
  double top_p, repetition_penalty;

  __device__ Row get_ranked_row() const { return rows[PENALIZED] ? PENALIZED : RAW; }
};

struct Summary {
  // With gap = logit - maximum: the sums of exp(gap) and of gap * exp(gap).
  float maximum, total, weighted_total;
  // For the ranked row only: the selection is the bins up to `last_bin`.
  float last_bin, selected_count;
};

// The histogram covers 32 nats below the maximum. Its last bin has all other tokens.
constexpr int BIN_COUNT = 1024;

__device__ int get_bin(float logit, float maximum) { return int(fminf((maximum - logit) * 32.f, BIN_COUNT - 1)); }

// One block per query and row.
extern "C" __global__ void __launch_bounds__(1024)
    summarize_logits(const Query *queries, const unsigned *token_ids, Summary *summaries) {
  const Query &query = queries[blockIdx.x];
  float *logits = query.rows[blockIdx.y];
  if (!logits) return;
  const int length = query.row_lengths[blockIdx.y], vocab_size = query.vocab_size;
  if (blockIdx.y == PENALIZED) {
    const float *__restrict__ raw = query.rows[RAW], penalty = query.repetition_penalty;
#pragma unroll 8
    for (int id = threadIdx.x; id < length; id += blockDim.x) logits[id] = raw[id];
    __syncthreads();
    // Reading the raw row penalizes a repeated token once.
    for (int index = query.first_seen + threadIdx.x; index < query.first_required; index += blockDim.x) {
      const unsigned id = token_ids[index];
      if (id < length) logits[id] = raw[id] < 0 ? raw[id] * penalty : raw[id] / penalty;
    }
    __syncthreads();
  }

  float maximum = -INFINITY, total = 0, weighted_total = 0;
#pragma unroll 8
  for (int id = threadIdx.x; id < length; id += blockDim.x) maximum = fmaxf(maximum, logits[id]);
  maximum = reduce_block(maximum, -INFINITY, Max());
#pragma unroll 8
  for (int id = threadIdx.x; id < length; id += blockDim.x) {
    const float gap = logits[id] - maximum, mass = expf(gap);
    total += mass, weighted_total += gap * mass;
  }
  total = reduce_block(total, 0, Sum());
  weighted_total = reduce_block(weighted_total, 0, Sum());
  Summary &summary = summaries[blockIdx.x * ROW_COUNT + blockIdx.y];
  if (threadIdx.x == 0) summary = {maximum, total, weighted_total, 0, 0};
  if (blockIdx.y != query.get_ranked_row()) return;

  // Masses are in fixed point and rounded down, so the selection is deterministic and never too small.
  constexpr float ONE = 1u << 31;
  __shared__ unsigned counts[BIN_COUNT], masses[BIN_COUNT];
  for (int bin = threadIdx.x; bin < BIN_COUNT; bin += blockDim.x) counts[bin] = masses[bin] = 0;
  __syncthreads();
  const bool has_top_p = query.top_p > 0;
#pragma unroll 8
  for (int id = threadIdx.x; id < vocab_size; id += blockDim.x) {
    const int bin = get_bin(logits[id], maximum);
    if (bin == BIN_COUNT - 1) continue;
    atomicAdd(&counts[bin], 1);
    if (has_top_p) atomicAdd(&masses[bin], unsigned(expf(logits[id] - maximum) * (ONE / total)));
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  int required_bin = 0, bin = 0;
  for (int index = query.first_required; index < query.required_end; index++) {
    required_bin = max(required_bin, get_bin(logits[token_ids[index]], maximum));
  }
  // The margin covers the rounding of `total`, and of the host's own sum.
  const unsigned required_mass = query.top_p * 1.0001 * ONE, required_count = query.top_k;
  unsigned count = counts[0], mass = masses[0];
  while (bin < BIN_COUNT - 1 && (bin < required_bin || count < required_count || mass < required_mass)) {
    bin++, count += counts[bin], mass += masses[bin];
  }
  summary.last_bin = bin;
  summary.selected_count = bin == BIN_COUNT - 1 ? vocab_size : count;
}

// One block of 32 warps per query. At `offsets[query]` it writes the selected ids in ascending order,
// then their logits in each row that the query has.
extern "C" __global__ void __launch_bounds__(1024)
    gather_logits(const Query *queries, const Summary *summaries, const long long *offsets, float *output) {
  const Query query = queries[blockIdx.x];
  const Summary summary = summaries[blockIdx.x * ROW_COUNT + query.get_ranked_row()];
  const float *__restrict__ ranked = query.rows[PENALIZED] ? query.rows[PENALIZED] : query.rows[RAW];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, last_bin = summary.last_bin;
  const int segment = (query.vocab_size + 1023) / 1024 * 32, start = warp * segment;
  auto is_selected = [&](int id) {
    return id < query.vocab_size && get_bin(ranked[id], summary.maximum) <= last_bin;
  };

  __shared__ int warp_counts[32];
  int count = 0;
#pragma unroll 8
  for (int id = start + lane; id < start + segment; id += 32) count += is_selected(id);
  for (int mask = 16; mask > 0; mask /= 2) count += __shfl_xor_sync(FULL_WARP, count, mask);
  if (lane == 0) warp_counts[warp] = count;
  __syncthreads();
  float *ids = output + offsets[blockIdx.x];
  int position = 0;
  for (int earlier = 0; earlier < warp; earlier++) position += warp_counts[earlier];
#pragma unroll 8
  for (int id = start + lane; id < start + segment; id += 32) {
    const unsigned selected = __ballot_sync(FULL_WARP, is_selected(id));
    if (selected >> lane & 1) ids[position + __popc(selected & ((1u << lane) - 1))] = __int_as_float(id);
    position += __popc(selected);
  }
  __syncthreads();
  const int selected_count = summary.selected_count;
  float *column = ids;
#pragma unroll
  for (int row = 0; row < ROW_COUNT; row++) {
    if (!query.rows[row]) continue;
    column += selected_count;
    for (int index = threadIdx.x; index < selected_count; index += blockDim.x) {
      column[index] = query.rows[row][__float_as_int(ids[index])];
    }
  }
}
