# A call to an undefined device function fails the link, even if the function's name begins with two underscores.
# Needs: sycl
cat >main.cpp <<'EOF'
#include <sycl/sycl.hpp>
extern "C" SYCL_EXTERNAL int __missing_routine(int);
#ifndef __SYCL_DEVICE_ONLY__
extern "C" int __missing_routine(int x) { return x; }
#endif
int main() {
  sycl::queue q;
  int *p = sycl::malloc_shared<int>(1, q);
  q.single_task([=] { *p = __missing_routine(*p); }).wait();
}
EOF
use_sycl
$ICPX -c main.cpp
assert_fails_with __missing_routine offlink $ICPX main.o -o p
