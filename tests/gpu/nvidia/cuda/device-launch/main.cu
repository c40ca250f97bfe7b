// A kernel launches one that the host does not name.
#include <cstdio>

__global__ void child(int *result) { atomicAdd(result, 7); }
__global__ void parent(int *result) { child<<<1, 6>>>(result); }

int main() {
  int *result;
  cudaMallocManaged(&result, sizeof *result);
  *result = 0;
  parent<<<1, 1>>>(result);
  int status = cudaDeviceSynchronize();
  printf("%d %d\n", status, *result);
}
