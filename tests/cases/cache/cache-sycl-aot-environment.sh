# The cache key covers the target CPU of ahead-of-time SYCL compilation (CL_CONFIG_CPU_TARGET_ARCH).
# Needs: sycl
use_sycl
cat >a.cpp <<'EOF'
#include <sycl/sycl.hpp>
int main() {
  sycl::queue q;
  float *p = sycl::malloc_shared<float>(1024, q);
  q.parallel_for(1024, [=](sycl::id<1> i) { p[i] = p[i] * p[i] + 1; }).wait();
}
EOF
aot_compiler="$ICPX -fsycl-targets=spir64_x86_64"
$aot_compiler -c a.cpp
link_for_cpu() {
  CL_CONFIG_CPU_TARGET_ARCH=$1 offlink $aot_compiler a.o -o p >log 2>&1
  stat -c %s p
  cp p "$2"
}
link_for_cpu core-avx2 before
link_for_cpu corei7 warm
clear_cache
link_for_cpu corei7 cold
if cmp -s before cold; then
  fail_test "the setting has no effect"
fi
if cmp -s before warm; then
  fail_test "the link for corei7 has the code for core-avx2"
fi
