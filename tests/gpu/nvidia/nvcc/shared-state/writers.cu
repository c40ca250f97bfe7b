#include "state.h"
__device__ int counter = 3, histogram[64];
__device__ bool is_ready;
__managed__ int total = 10;
__constant__ int weights[4] = {1, 1, 1, 1};
static __device__ int hidden = 2;
static __device__ const int primes[4] = {2, 3, 5, 7};
__device__ int &get_hidden() { return hidden; }
__device__ int get_prime(int index) { return primes[index]; }

__global__ void write_scalars(int index) {
  PADDING;
  counter += 4, is_ready = true, slot<5> = 50, hidden = get_prime(index), total += weights[index];
}
__global__ void write_histogram() {
  PADDING;
  atomicAdd(&histogram[threadIdx.x % 64], 1);
}
void launch_writers() {
  write_scalars<<<1, 1>>>(3);
  write_histogram<<<4, 128>>>();
}
