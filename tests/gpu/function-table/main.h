#include "interface.h"

constexpr unsigned OWN_VALUE = 1000, DYNAMIC_VALUE = 50000;

static __device__ void fill_mailbox() {
  mailbox[threadIdx.x] = 3 * threadIdx.x + 2;
  __syncthreads();
}

// Its own stack and shared memory, static and dynamic, must survive the call.
__global__ void dispatch(unsigned *results, unsigned index) {
  __shared__ unsigned own[THREAD_COUNT];
  extern __shared__ unsigned dynamic[];
  own[threadIdx.x] = OWN_VALUE, dynamic[threadIdx.x] = DYNAMIC_VALUE;
  volatile unsigned local = 0;
  fill_mailbox();
  unsigned result = table[index](threadIdx.x);
  __syncthreads();
  results[threadIdx.x] = result + local + own[threadIdx.x ^ 1] + dynamic[threadIdx.x ^ 1];
}

__global__ void dispatch_virtual(unsigned *results, Mixer **mixer) {
  volatile unsigned local = 0;
  fill_mailbox();
  results[threadIdx.x] = (*mixer)->mix(threadIdx.x) + local;
}

__global__ void call(unsigned *results) {
  fill_mailbox();
  results[threadIdx.x] = call_directly(threadIdx.x);
}

static void print_result(const char *label, const unsigned *device_results, unsigned offset, Function compute_expected) {
  unsigned results[THREAD_COUNT] = {}, wrong_count = 0;
  int status = RUNTIME(Memcpy)(results, device_results, sizeof results, RUNTIME(MemcpyDeviceToHost));
  for (unsigned i = 0; i < THREAD_COUNT; i++) wrong_count += results[i] != compute_expected(i) + offset;
  printf("%s: status %d, %u wrong\n", label, status, wrong_count);
  fflush(stdout);
}

int main() {
  unsigned *results;
  Mixer **mixers;
  if (RUNTIME(Malloc)(&results, THREAD_COUNT * sizeof *results) || RUNTIME(Malloc)(&mixers, 2 * sizeof *mixers)) return 1;
  const struct { const char *label; Function compute_expected; } rows[FUNCTION_COUNT] = {
      {"many registers", mix_in_registers<44>},
      {"fewer registers", mix_in_registers<30>},
      {"stack", mix_on_stack},
      {"shared memory", [](unsigned i) { return 4 * (THREAD_COUNT - 1 - i) + 3 + i % 3; }},
      {"accumulators", [](unsigned i) { return i + THREAD_COUNT + 1; }},
      {"nested call", [](unsigned i) { return mix_in_registers<44>(i) + 1; }},
  };
  for (unsigned index = 0; index < FUNCTION_COUNT; index++) {
    dispatch<<<1, THREAD_COUNT, THREAD_COUNT * sizeof(unsigned)>>>(results, index);
    print_result(rows[index].label, results, OWN_VALUE + DYNAMIC_VALUE, rows[index].compute_expected);
  }
  create_mixers<<<1, 1>>>(mixers);
  dispatch_virtual<<<1, THREAD_COUNT>>>(results, mixers);
  print_result("first class", results, 5, mix_in_registers<24>);
  dispatch_virtual<<<1, THREAD_COUNT>>>(results, mixers + 1);
  print_result("second class", results, 5, mix_in_registers<36>);
  call<<<1, THREAD_COUNT>>>(results);
  print_result("direct call", results, 2, mix_on_stack);
}
