// The frame of `recurse` is larger than the default stack, so the driver must learn its size from the image.
#include "../../suite.h"
#include "../padding.h"
__device__ __noinline__ int compute_fibonacci(int n) { return n < 2 ? n : compute_fibonacci(n - 1) + compute_fibonacci(n - 2); }
__global__ void recurse(int *result, int count) {
  PADDING;
  volatile int values[2000];
  for (int index = 0; index < count; index++) values[index] = index;
  *result = compute_fibonacci(values[count % 7]) + values[count - 1];
}
__global__ void increment(int *result) {
  PADDING;
  ++*result;
}
__global__ void double_result(int *result) {
  PADDING;
  *result *= 2;
}
int main() {
  int *device_result, result = 0;
  cudaMalloc(&device_result, sizeof result);
  recurse<<<1, 1>>>(device_result, 2000);
  increment<<<1, 1>>>(device_result);
  double_result<<<1, 1>>>(device_result);
  EXPECT(cudaMemcpy(&result, device_result, sizeof result, cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT(result, 4010);
  printf("%d wrong\n", failures);
}
