#include "../../suite.h"
#include "state.h"
__global__ void read_scalars(int *results, int index) {
  PADDING;
  results[0] = counter++, results[1] = is_ready, results[2] = slot<5>, results[3] = get_hidden();
  results[4] = get_prime(index), total += weights[index];
}
__global__ void sum_histogram(int *sum, int round_count) {
  PADDING;
  int value = 0;
  for (int round = 0; round < round_count; round++) value += histogram[(threadIdx.x + round) % 64] * weights[round % 4];
  if (blockIdx.x == 0) atomicAdd(sum, value);
}
__global__ void add_one(int *value) {
  PADDING;
  ++*value;
}
int main(int argument_count, char **) {
  int *device_results, results[6] = {}, host_weights[4] = {5, 6, 7, 8};
  EXPECT(cudaMalloc(&device_results, sizeof results), cudaSuccess);
  cudaMemset(device_results, 0, sizeof results);
  cudaMemcpyToSymbol(weights, host_weights, sizeof host_weights);
  launch_writers();
  read_scalars<<<1, 1>>>(device_results, 1);
  sum_histogram<<<1, 64>>>(device_results + 5, 4);
  add_one<<<1, 1>>>(device_results + 4);
  EXPECT(cudaMemcpy(results, device_results, sizeof results, cudaMemcpyDeviceToHost), cudaSuccess);
  int expected[6] = {7, 1, 50, 7, 4, 64 * 8 * 26}, host_counter = 0;
  for (int index = 0; index < 6; index++) EXPECT(results[index], expected[index]);
  cudaMemcpyFromSymbol(&host_counter, counter, sizeof host_counter);
  EXPECT(host_counter, 8);
  EXPECT(total, 24);
  if (argument_count == 1) TIME(sum_histogram<<<4096, 256>>>(device_results, 4000); cudaDeviceSynchronize());
  printf("%d wrong\n", failures);
}
