# Each static HIP kernel that a switch statement can return is registered and can be launched.
# Needs: cuda
cat >k.hip <<'EOF'
#include "gpu.h"
#define K(name) static __global__ void name(int *p) { *p = __LINE__; }
K(add)
K(sub)
K(mul)
K(dvd)
K(mod)
using Kernel = void (*)(int *);
__attribute__((noinline)) Kernel choose(int op) {
  switch (op) {
  case 0: return add;
  case 1: return sub;
  case 2: return mul;
  case 3: return dvd;
  case 4: return mod;
  }
  return nullptr;
}
int main(int count, char **) {
  for (int op = 0; op < 4 + count; op++) choose(op)<<<1, 1>>>(nullptr);
}
EOF
hip_flags="-O2 -fgpu-rdc --offload-new-driver --offload-arch=gfx90a -nogpulib"
$CC -c -DRUNTIME=hip "$SUPPORT/recording-runtime.c" -o runtime.o
$CXX $hip_flags -x hip -nogpuinc -c k.hip
$LINK_CXX $hip_flags --hip-link -no-hip-rt -Qunused-arguments k.o -Wl,runtime.o -o p
./p >log
if grep UNREGISTERED log; then
  fail_test "a launched kernel is not registered"
fi
assert_stdout 5 grep -c '^launch' log

# Repeat for static host functions, CUDA stubs and other code models. An unused kernel is still removed.
sed -i 's/^using Kernel.*/&\nK(unused)\nvoid never() { unused<<<1, 1>>>(nullptr); }/' k.hip
for gpu in hip cuda-lto; do
  use_gpu $gpu
  for options in -fPIE "-fPIC -ffunction-sections" "-fPIE -fdata-sections" -fno-pic; do
    $COMPILE -Xarch_host ${options// / -Xarch_host } k.hip
    assert_link_statistics dead=1 $LINK -no-pie k.o -o p
    ./p >log
    assert_file_excludes UNREGISTERED log
  done
done
