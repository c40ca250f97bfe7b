#include "../../suite.h"

extern __constant__ int weights[4];
extern __device__ int hits;
extern __device__ int (*operations[2])(int);
__device__ int weigh(int index);
__device__ float relax(float value);
void count_in_library(int *out);

__global__ void set(int *out, int value) { *out = value; }

__global__ void sum_weights(int *out) {
  __shared__ int parts[64];
  parts[threadIdx.x] = weigh(threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) {
    *out = 0;
    for (int part : parts) *out += part;
  }
}

// The pointer is stored by one kernel and called by another.
__device__ int (*chosen)(int);
__global__ void choose(int index) { chosen = operations[index]; }
__global__ void apply(int *value) { *value = chosen(*value); }

__global__ void greet(int value) { printf("device says %d\n", value); }

template <int steps> __global__ void iterate(float *values) {
  float &value = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 0; step < steps; step++) value = relax(value);
}

static int wait_for(int *value) {
  EXPECT(cudaGetLastError(), cudaSuccess);
  EXPECT(cudaDeviceSynchronize(), cudaSuccess);
  return *value;
}

int main(int count, char **) {
  int *value;
  if (cudaError_t error = cudaMallocManaged(&value, sizeof *value)) return puts(cudaGetErrorString(error)), 1;
  set<<<1, 1>>>(value, 7);
  EXPECT(wait_for(value), 7);
  // With an argument, only start-up is measured.
  if (count > 1) return failures;

  int own_weights[4] = {1, 2, 3, 4}, own_hits = 0;
  EXPECT(cudaMemcpyToSymbol(weights, own_weights, sizeof own_weights), cudaSuccess);
  sum_weights<<<1, 64>>>(value);
  EXPECT(wait_for(value), 160);
  EXPECT(cudaMemcpyFromSymbol(&own_hits, hits, sizeof own_hits), cudaSuccess);
  EXPECT(own_hits, 64);

  for (int index = 0; index < 2; index++) {
    choose<<<1, 1>>>(index);
    apply<<<1, 1>>>(value);
  }
  EXPECT(wait_for(value), -320);

  count_in_library(value);
  count_in_library(value);
  EXPECT(wait_for(value), 42);

  greet<<<1, 1>>>(5);
  wait_for(value);

  float *values, last = 0;
  const int size = 1 << 22;
  EXPECT(cudaMalloc(&values, size * sizeof last), cudaSuccess);
  EXPECT(cudaMemset(values, 0, size * sizeof last), cudaSuccess);
  TIME(iterate<1000><<<size / 256, 256>>>(values), wait_for(value));
  EXPECT(cudaMemcpy(&last, values + size - 1, sizeof last, cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT(last, 2);
  return failures;
}
