// A constant pointer to a literal has one value.
#include <cstdio>
constexpr const char *unnamed = "not named";
__device__ const char *name = unnamed, *cursor;
__device__ int out[3];
__global__ void is_default() { out[0] = name == unnamed; }
__global__ void store() { name = unnamed; cursor = unnamed + 4; }
__global__ void compare() { out[1] = name == unnamed; out[2] = cursor - unnamed; }
int main() {
  is_default<<<1, 1>>>(); store<<<1, 1>>>(); compare<<<1, 1>>>();
  int r[3] = {-1, -1, -1};
  cudaMemcpyFromSymbol(r, out, sizeof r);
  printf("%d %d %d %s\n", r[0], r[1], r[2], cudaGetErrorName(cudaGetLastError()));
}
