// Shared memory is one block for a kernel and for its function that a compiled library calls back.
#include <cstdio>
static __shared__ int tile[256];
__device__ int out = -1;
__device__ int library(int);
__device__ int callback(int i) { return tile[i]; }
__global__ void work(int i) { tile[threadIdx.x] = 40 + threadIdx.x; __syncthreads(); if (!threadIdx.x) out = library(i) + tile[i - 2] - 40; }
int main() {
  work<<<1, 256>>>(2);
  int r = -2;
  cudaMemcpyFromSymbol(&r, out, sizeof r);
  printf("%d %s\n", r, cudaGetErrorName(cudaGetLastError()));
}
