// A static counter that a static object's virtual function updates is one variable.
#include <cstdio>
static __device__ int errors;
__device__ int out = -1;
struct Sink { int last = 0; __device__ virtual void put(int) = 0; };
namespace { struct Counter : Sink { __device__ void put(int v) override { last = v; errors++; } }; }
__device__ __noinline__ void report(Sink &sink, int v) { sink.put(v); }
static __device__ Counter counter;
__global__ void work() { report(counter, 1); report(counter, 2); }
__global__ void look() { out = errors; }
int main() {
  work<<<1, 1>>>(); look<<<1, 1>>>();
  int r = -2;
  cudaMemcpyFromSymbol(&r, out, sizeof r);
  printf("%d %s\n", r, cudaGetErrorName(cudaGetLastError()));
}
