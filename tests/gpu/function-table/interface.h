// A HIP or CUDA program whose functions are costly enough to be units of their own. They need more registers, stack
// and shared memory than the kernels that call them through pointers.
#pragma once
#include "../../support/costly.h"

#ifdef __HIP__
#include "check.h"
#define RUNTIME(name) hip##name
#else
#include <cstdio>
#define NOINLINE __noinline__
#define RUNTIME(name) cuda##name
#endif

#define HOST_DEVICE __host__ __device__ __attribute__((always_inline)) inline

// The host compiler takes minutes to optimize the unrolled code.
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
#define DEVICE_UNROLL _Pragma("unroll")
#else
#define DEVICE_UNROLL _Pragma("nounroll")
#endif

constexpr unsigned THREAD_COUNT = 128, FUNCTION_COUNT = 6;

using Function = unsigned (*)(unsigned);
extern __device__ Function table[FUNCTION_COUNT];

// Kernels write it, and functions read it.
extern __shared__ unsigned mailbox[THREAD_COUNT];

struct Mixer {
  __device__ virtual unsigned mix(unsigned seed) const = 0;
};
__global__ void create_mixers(Mixer **mixers);

// Only direct calls reach it.
__device__ unsigned call_directly(unsigned seed);

// All COUNT values are live at once.
template <int COUNT> HOST_DEVICE unsigned mix_in_registers(unsigned seed) {
  unsigned values[COUNT], sum = 0;
  DEVICE_UNROLL
  for (int i = 0; i < COUNT; i++) values[i] = seed * (2 * i + 1) + i;
#pragma nounroll
  for (unsigned round = 0; round < 2 + seed % 2; round++) {
  DEVICE_UNROLL
    for (int i = 0; i < COUNT; i++) values[i] ^= values[(i + 7) % COUNT] * (values[(i + 1) % COUNT] | 1) + round;
  }
  DEVICE_UNROLL
  for (int i = 0; i < COUNT; i++) sum = sum * 31 + values[i];
  return sum;
}

HOST_DEVICE unsigned mix_on_stack(unsigned seed) {
  volatile unsigned values[96];
  for (unsigned i = 0; i < 96; i++) values[i * 5 % 96] = seed + i * i;
  return values[seed % 96] + values[seed * 7 % 96];
}
