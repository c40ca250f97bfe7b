# A SYCL kernel can call OpenCL C built-in functions.
# Needs: sycl
use_sycl
cat >a.cpp <<'EOF'
#include <cstdio>
#include <sycl/sycl.hpp>
#ifdef __SYCL_DEVICE_ONLY__
SYCL_EXTERNAL unsigned mul_hi(unsigned, unsigned);
SYCL_EXTERNAL unsigned popcount(unsigned);
#else
static unsigned mul_hi(unsigned, unsigned) { return 0; }
static unsigned popcount(unsigned) { return 0; }
#endif
int main() {
  sycl::queue q;
  unsigned *p = sycl::malloc_shared<unsigned>(1, q);
  *p = 0x70000;
  q.single_task([=] { *p = mul_hi(*p, *p) + popcount(*p); }).wait();
  std::printf("%u\n", *p);
}
EOF
$ICPX -c a.cpp
offlink $ICPX a.o -o p
assert_stdout 52 ./p
