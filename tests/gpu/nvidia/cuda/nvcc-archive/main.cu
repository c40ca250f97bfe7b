// Clang's kernels and those of an nvcc archive share its variables, and keep what a constructor has written.
#include <cstdio>

__device__ int vendor_rank();
int vendor_init(int rank);

__device__ int base;
__device__ int offset() { return base; }
__global__ void set_base() { base = 20; }
__global__ void ask(int *result) { *result = vendor_rank(); }

static int is_started = (set_base<<<1, 1>>>(), cudaDeviceSynchronize() == cudaSuccess);

int main() {
  int *result, total = vendor_init(7);
  cudaMallocManaged(&result, sizeof *result);
  ask<<<1, 1>>>(result);
  int status = cudaDeviceSynchronize();
  printf("%d %d %d %d\n", is_started, status, total, *result);
}
