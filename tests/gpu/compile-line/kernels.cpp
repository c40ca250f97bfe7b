// Kernels that are large enough to be compiled apart, and that use each kind of variable. It is both CUDA and HIP.
#ifdef __HIP__
#include "check.h"
#define API(name) hip##name
#else
#include <cstdio>
#define API(name) cuda##name
#endif

#define REPEAT_4(text) text text text text
#define REPEAT_64(text) REPEAT_4(REPEAT_4(REPEAT_4(text)))
// It leaves `*result` as it is, which the compiler cannot know.
#define PAD(result) \
  if (*result == -1) { \
    REPEAT_4(REPEAT_64(result[result[1] / 3] += result[2] * result[3];)) \
  }

__device__ int total;
__constant__ int weights[4];
static __device__ int call_count;
static __device__ const int primes[6] = {2, 3, 5, 7, 11, 13};

inline __device__ int &get_state() {
  static int state;
  return state;
}
inline __device__ __attribute__((noinline)) int get_prime(int index) { return primes[index]; }

__global__ void write_state(int *result) {
  PAD(result)
  call_count++;
  get_state() += get_prime(result[1] + 3);
  *result = 0;
}
__global__ void read_state(int *result) {
  PAD(result)
  *result = 100 * call_count + get_state();
}
__global__ void add_weight(int *result) {
  PAD(result)
  *result = total += weights[result[1] + 2];
}
template <int SCALE> __global__ void scale_prime(int *result) {
  PAD(result)
  *result = SCALE * get_prime(result[1] + 5);
}
// It uses all of its dynamic shared memory, and has no other.
__global__ void sum_dynamic(int *result, int count) {
  extern __shared__ int values[];
  PAD(result)
  for (int index = 0; index < count; index++) values[index] = index;
  __syncthreads();
  *result = values[result[1]] + values[result[1] + count - 1];
}
__global__ void read_static(int *result) {
  __shared__ int tile[3];
  PAD(result)
  tile[result[1] + 1] = 42;
  __syncthreads();
  *result = tile[result[2] + 1];
}

int main() {
  int *result, values[4] = {0, 0, 0, 0}, host_weights[4] = {1, 2, 30, 4}, host_total = 12;
  (void)API(Malloc)(&result, sizeof values);
  (void)API(Memcpy)(result, values, sizeof values, API(MemcpyHostToDevice));
  (void)API(MemcpyToSymbol)(weights, host_weights, sizeof host_weights);
  (void)API(MemcpyToSymbol)(total, &host_total, sizeof host_total);
  auto print_result = [&](const char *name) {
    int status = API(Memcpy)(values, result, sizeof values, API(MemcpyDeviceToHost));
    printf("%s: status %d, %d\n", name, status | API(GetLastError)(), values[0]);
  };
  write_state<<<1, 1>>>(result);
  write_state<<<1, 1>>>(result);
  read_state<<<1, 1>>>(result);
  print_result("state");
  add_weight<<<1, 1>>>(result);
  print_result("host variables");
  scale_prime<2><<<1, 1>>>(result);
  print_result("first instance");
  scale_prime<3><<<1, 1>>>(result);
  print_result("second instance");
  sum_dynamic<<<1, 1, 8192>>>(result, 2048);
  print_result("dynamic shared memory");
  read_static<<<1, 1>>>(result);
  print_result("static shared memory");
}
