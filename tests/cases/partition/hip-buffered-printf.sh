# With -mprintf-kind=buffered, the metadata contains every file's format strings and each caller's hidden_printf_buffer
# argument.
# Needs: rocm-device-libs
cat >k.hip <<'EOF'
extern "C" __device__ int printf(const char *, ...);
__device__ void report(int);
KERNEL greet(int n) { printf("greeting %d\n", n); }
KERNEL relay();
int main() { greet<<<1, 1>>>(1); relay<<<1, 1>>>(); }
EOF
cat >report.hip <<'EOF'
extern "C" __device__ int printf(const char *, ...);
__device__ __attribute__((noinline)) void report(int n) { printf("report %d\n", n); }
EOF
printf '__device__ void report(int);\nKERNEL relay() { report(2); }\n' >relay.hip
for gpu in hip bundle; do
  use_gpu $gpu
  ${COMPILE/-nogpulib/--rocm-device-lib-path=$TOOLCHAINS/rocm-device-libs/lib/amdgcn/bitcode} -mprintf-kind=buffered ./*.hip
  $STOCK -flto-partitions=1 k.o report.o relay.o -o stock
  for libllvm in 0 1; do
    OFFLINK_LIBLLVM=$libllvm $LINK k.o report.o relay.o -o p
    assert_same_image stock p
    offlink check p
  done
done
assert_file_contains 'report %d' p

sed 's/hidden_printf_buffer/hidden_nothing_there/g' p >without-buffer
assert_check_reports "has no hidden_printf_buffer in its metadata" without-buffer
assert_diff_reports "hidden arguments of greet" stock without-buffer
sed 's/amdhsa\.printf/amdhsa.absent/' p >without-formats
assert_check_reports "has no amdhsa.printf in its metadata" without-formats
assert_diff_reports "note amdhsa.printf" stock without-formats
