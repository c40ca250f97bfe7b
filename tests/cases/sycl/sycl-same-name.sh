# A kernel that several objects define is compiled once, and two different kernels with the same name are rejected.
# Needs: sycl
use_sycl
cat >source.cpp <<'EOF'
#include <sycl/sycl.hpp>
static int local() {
  sycl::queue q;
  int *p = sycl::malloc_shared<int>(2, q);
  p[1] = 4;
  q.single_task([=] { for (int i = 0; i < p[1]; i++) p[0] = sycl::max(i, VALUE); }).wait();
  return *p;
}
extern "C" int NAME() {
#ifdef EXTRA
  sycl::queue q;
  double *p = sycl::malloc_shared<double>(1, q);
  q.single_task([=] { *p = EXTRA * sycl::sin(*p); }).wait();
#endif
  return local();
}
EOF
$ICPX -c source.cpp -DNAME=a -DVALUE=11 -o a.o
$ICPX -c source.cpp -DNAME=b -DVALUE=11 -DEXTRA=2 -g -o b.o
$ICPX -c source.cpp -DNAME=b -DVALUE=11 -DEXTRA=3 -g -o edited.o
$ICPX -c source.cpp -DNAME=b -DVALUE=22 -o different.o
compile_host_main a b
assert_link_statistics "kernels=2 units=2 compiled=2" $LINK main.o a.o b.o -o p
assert_file_excludes warning stats
assert_stdout '11 11' ./p
assert_link_statistics "compiled=0 joined=0" $LINK main.o a.o b.o -o p
assert_link_statistics "compiled=1 joined=1" $LINK main.o a.o edited.o -o p
assert_stdout '11 11' ./p
assert_fails_with 'a.o and different.o have different kernels under one name' $LINK main.o a.o different.o -o p
assert_file_contains 'local()' err

# No tool is run for an object without kernels.
$ICPX -x c++ -c - -o empty.o <<<'static int nothing;'
$LINK -v main.o a.o b.o empty.o -o p 2>log
assert_file_excludes 'sycl-post-link\|llvm-link\|offload-bundler' log
