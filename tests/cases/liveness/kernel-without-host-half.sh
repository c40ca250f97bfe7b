# A kernel that only the device compile has is removed, unless device code refers to it, a runtime may launch it, or the
# program can find kernels by name.
cat >k.hip <<'EOF'
#ifdef __HIP_DEVICE_COMPILE__
KERNEL orphan(int *p) { *p = 1; }
KERNEL child() {}
KERNEL __runtime_setup() {}
#define CHILD (void *)child
#else
#define CHILD nullptr
#endif
struct Seeded { int value; __device__ Seeded() : value(THREAD) {} };
__device__ Seeded seeded;
KERNEL parent(void **p) { *p = CHILD; }
int main() { parent<<<1, 1>>>(nullptr); }
EOF
echo 'int hipModuleGetFunction(void); void *lookup __attribute__((used, retain)) = hipModuleGetFunction;' >lookup.c
$CC -c lookup.c
for gpu in hip bundle; do
  use_gpu $gpu
  $COMPILE -fgpu-allow-device-init k.hip
  assert_link_statistics dead=1 $LINK k.o -o program
  offlink inspect --kernels program >kernels
  assert_file_contains child kernels
  assert_file_contains __runtime_setup kernels
  assert_file_contains _GLOBAL__sub_I kernels
  assert_file_excludes orphan kernels
  assert_file_contains "launch parent" <(./program)
  assert_link_statistics dead=0 env OFFLINK_KEEP_KERNELS=1 $LINK k.o -o program
  assert_link_statistics dead=0 $LINK k.o lookup.o -Wl,--unresolved-symbols=ignore-all -o program
done
