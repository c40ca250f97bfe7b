// A kernel that is found by name in the program's own module.
#include <cstdio>
#include <cuda.h>
__device__ int out = -1;
extern "C" __global__ void anchor() {}
extern "C" __global__ void by_name() { out = 7; }
template <class F> F *driver(const char *name) { void *f = nullptr; cudaGetDriverEntryPoint(name, &f, cudaEnableDefault); return (F *)f; }
int main() {
  cudaFree(0);
  CUfunction known = nullptr, found = nullptr; CUmodule module = nullptr;
  cudaGetFuncBySymbol(&known, (void *)anchor);
  driver<CUresult(CUmodule *, CUfunction)>("cuFuncGetModule")(&module, known);
  int lookup = driver<CUresult(CUfunction *, CUmodule, const char *)>("cuModuleGetFunction")(&found, module, "by_name");
  int launch = lookup ? -1 : driver<decltype(cuLaunchKernel)>("cuLaunchKernel")(found, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  int r = -2;
  cudaMemcpyFromSymbol(&r, out, sizeof r);
  printf("%d %d %d\n", lookup, launch, r);
}
