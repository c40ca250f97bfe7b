#include "interface.h"

__shared__ unsigned mailbox[THREAD_COUNT];

static __device__ unsigned use_many_registers(unsigned seed) { COSTLY return mix_in_registers<44>(seed); }
static __device__ unsigned use_fewer_registers(unsigned seed) { COSTLY return mix_in_registers<30>(seed); }
static __device__ unsigned use_stack(unsigned seed) { COSTLY return mix_on_stack(seed); }

static __device__ unsigned use_shared_memory(unsigned seed) {
  __shared__ struct { char tag; double value; } records[THREAD_COUNT];
  __shared__ short offsets[3];
  records[threadIdx.x] = {1, double(seed)};
  offsets[threadIdx.x % 3] = threadIdx.x % 3;
  __syncthreads();
  unsigned opposite = THREAD_COUNT - 1 - threadIdx.x;
  return records[opposite].value + records[opposite].tag + offsets[seed % 3] + mailbox[opposite];
}

static __device__ unsigned use_accumulators(unsigned seed) {
#if defined(__gfx90a__) || defined(__gfx942__)
  asm volatile("v_accvgpr_write_b32 a39, %0\n s_nop 3\n v_accvgpr_read_b32 %0, a39" : "+v"(seed) : : "a39");
#endif
  return seed + blockDim.x + gridDim.x;
}

static __device__ unsigned call_pointer(unsigned seed) { return table[seed / THREAD_COUNT](seed) + 1; }

__device__ Function table[] = {use_many_registers, use_fewer_registers, use_stack, use_shared_memory, use_accumulators, call_pointer};

__device__ NOINLINE unsigned call_directly(unsigned seed) { COSTLY return mix_on_stack(seed) + mailbox[0]; }

template <int COUNT> struct CountingMixer : Mixer {
  __device__ unsigned mix(unsigned seed) const override { COSTLY return mix_in_registers<COUNT>(seed) + mailbox[1]; }
};
static __device__ CountingMixer<24> first_mixer;
static __device__ CountingMixer<36> second_mixer;

__global__ void create_mixers(Mixer **mixers) { mixers[0] = &first_mixer, mixers[1] = &second_mixer; }
