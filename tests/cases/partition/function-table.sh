# Functions whose address is taken are compiled separately. The kernels that call them get the stock link's registers,
# stack and shared memory, in the metadata and in the descriptor. An edit compiles one function.
# Needs: cuda
cat >types.h <<'EOF'
#include "costly.h"
using Function = float (*)(float);
struct Record { char tag; double value; short counts[3]; };
extern __shared__ Record records[8];
struct Shape { __device__ virtual float area(float) = 0; };
template <int COUNT> __device__ __attribute__((always_inline)) inline float mix(float *inputs, float v) {
  float terms[COUNT];
  _Pragma("unroll") for (int i = 0; i < COUNT; i++) terms[i] = inputs[(i * 7 + THREAD) & 63];
  BARRIER();
  _Pragma("unroll") for (int i = 0; i < COUNT; i++) v = v * terms[i] + terms[COUNT - 1 - i];
  return inputs[THREAD] = v;
}
EOF
cat >functions.cu <<'EOF'
#include "types.h"
__shared__ Record records[8];
static __device__ float use_registers(float v) { COSTLY __shared__ float tile[64]; return mix<60>(tile, v); }
static __device__ float use_stack(float v) { COSTLY volatile float values[50]; values[THREAD] = v; return values[7]; }
static __device__ float use_records(float v) { COSTLY return records[THREAD].value += v * 3; }
static __device__ float use_accumulators(float v) {
  COSTLY
#if defined(__gfx90a__) || defined(__gfx942__)
  asm volatile("" : : : "a19", "s90");
#endif
  return v;
}
__device__ Function table[] = {use_registers, use_stack, use_records, use_accumulators};
struct Square : Shape { __device__ float area(float v) override { COSTLY return v * v + records[1].tag; } };
static __device__ Square square;
KERNEL create(Shape **shape) { *shape = &square; }
EOF
cat >kernels.cu <<'EOF'
#include "types.h"
extern __device__ Function table[];
KERNEL create(Shape **);
KERNEL dispatch(float *p, int index) {
  __shared__ float own[64];
  own[THREAD] = *p, records[THREAD].value = p[1];
  *p = table[index](*p) + own[index];
}
KERNEL measure(float *p, Shape *shape) { *p = shape->area(*p); }
KERNEL plain(float *p) { records[THREAD].value = *p; BARRIER(); *p = records[3].value; }
int main() { create<<<1, 1>>>(0); dispatch<<<1, 1>>>(0, 0); measure<<<1, 1>>>(0, 0); plain<<<1, 1>>>(0); }
EOF

# print_resources PROGRAM: prints the fields of each AMDGPU kernel descriptor, and the resources in the metadata.
print_resources() {
  offlink extract -o "$1.images" "$1" >/dev/null
  for image in "$1".images/*; do
    for kernel in create dispatch measure plain; do
      llvm-objdump-22 -D --disassemble-symbols=$kernel.kd "$image" | grep amdhsa_ | grep -v next_free_sgpr
    done
  done
  offlink inspect --kernels "$1" | awk '$1 ~ /^gfx/ { print $NF, $1, $3, $5, $6 }' | sort
  rm -r "$1.images"
}

for configuration in "bundle 22 gfx906,gfx90a,gfx1100" "hip 19 gfx90a" "cuda-lto 22 sm_80" "hip 22 gfx942 -g"; do
  read -r gpu version architectures options <<<"$configuration"
  use_gpu $gpu $version $architectures
  $COMPILE $options functions.cu kernels.cu
  $STOCK kernels.o functions.o -o stock
  $LINK kernels.o functions.o -o ours
  offlink check ours
  compare_kernels absent=0 stock ours
  if [[ $configuration = *gfx* ]]; then
    diff <(print_resources stock) <(print_resources ours)
  else
    compare_kernels identical=4 stock ours
  fi
done

for gpu in hip cuda-lto; do
  use_gpu $gpu
  $COMPILE functions.cu kernels.cu
  $LINK kernels.o functions.o -o ours
  cp functions.cu original.cu
  sed -i 's/mix<60>/mix<90>/' functions.cu
  $COMPILE functions.cu
  mv original.cu functions.cu
  $STOCK kernels.o functions.o -o stock
  assert_link_statistics compiled=1 $LINK kernels.o functions.o -o ours
  diff <(offlink inspect --kernels stock | awk '/dispatch/ { print $3 }') <(offlink inspect --kernels ours | awk '/dispatch/ { print $3 }')
done
