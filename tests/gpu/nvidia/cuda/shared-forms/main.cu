// Static and dynamic shared memory through functions that are not inlined, constants, and the device heap.
#include <cstdio>
extern __shared__ int dynamic[];
__constant__ int weights[4] = {1, 2, 3, 4};
static __device__ const int primes[] = {2, 3, 5, 7, 11};
__device__ int out[6], *heap;
__device__ const int *kept;
template <int N> __device__ __noinline__ int *tile() { __shared__ int block[N]; return block; }
__device__ __noinline__ int sum(int n) { int s = 0; for (int i = 0; i < n; i++) s += tile<64>()[i] + dynamic[i] * weights[i & 3]; return s; }
__global__ void a() { int t = threadIdx.x; tile<64>()[t] = t; dynamic[t] = 1; __syncthreads(); if (!t) out[0] = sum(64), heap = (int *)malloc(4), *heap = 9, kept = primes + 3; }
__global__ void b() { int t = threadIdx.x; tile<128>()[t] = 5; tile<64>()[t] = 2; dynamic[t] = t; __syncthreads(); if (!t) out[1] = sum(64), out[2] = tile<128>()[9]; }
__global__ void c() { out[3] = *heap; free(heap); out[4] = kept - primes; out[5] = weights[1]; }
int main() {
  a<<<1, 64, 256>>>(); b<<<1, 64, 256>>>();
  int w = 20, r[6] = {};
  cudaMemcpyToSymbol(weights, &w, 4, 4);
  c<<<1, 1>>>();
  cudaMemcpyFromSymbol(r, out, sizeof r);
  printf("%d %d %d %d %d %d %s\n", r[0], r[1], r[2], r[3], r[4], r[5], cudaGetErrorName(cudaGetLastError()));
}
