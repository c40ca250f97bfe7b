# device_global variables, specialization constants, virtual functions and the device libraries work across objects.
# Needs: sycl
use_sycl
global_declarations='inline ext::device_global<int> plain; SYCL_EXTERNAL extern ext::device_global<int> elsewhere;'
image_scoped_declaration='inline ext::device_global<int, decltype(ext::properties(ext::device_image_scope))> counter;'
bfloat16_preamble='#include <sycl/ext/oneapi/bfloat16.hpp>
#include <complex>
#include <cassert>
using sycl::ext::oneapi::bfloat16;'
{
  print_sycl_kernel set 'plain = 30, elsewhere = 10, int(bfloat16(one + 1.0f))' "$global_declarations ext::device_global<int> elsewhere;
$bfloat16_preamble"
  cat <<EOF
constexpr sycl::specialization_id<int> factor(1);
extern "C" int special() {
  sycl::queue q;
  int *p = sycl::malloc_shared<int>(1, q);
  q.submit([&](sycl::handler &h) {
    h.set_specialization_constant<factor>(9);
    h.single_task([=](sycl::kernel_handler k) { *p = k.get_specialization_constant<factor>(); });
  }).wait();
  return *p;
}
EOF
} >set.cpp
print_sycl_kernel get 'assert(one == 1), plain + elsewhere + int(bfloat16(one + 1.0f)) * std::abs(std::complex<float>(one, 0))' \
  "$global_declarations
$bfloat16_preamble" >get.cpp
$ICPX -fsycl-targets=spir64,spir64_x86_64 -c set.cpp get.cpp
compile_host_main set get special
for targets in spir64 spir64_x86_64; do
  $LINK -fsycl-targets=$targets main.o set.o get.o -o p
  assert_stdout '2 42 9' ./p
done
# Both objects contain the two images of the bfloat16 library, which are linked once.
assert_link_statistics "units=2 kernels=3 images=4" $LINK main.o set.o get.o -o p

print_sycl_kernel set 'counter = 40' "$image_scoped_declaration" >set.cpp
print_sycl_kernel get 'counter + 2' "$image_scoped_declaration" >get.cpp
$ICPX -c set.cpp get.cpp
compile_host_main set get
for mode in -fsycl-rdc -fno-sycl-rdc; do
  assert_fails_with 'set.o, get.o' $LINK $mode main.o set.o get.o -o p
  assert_file_contains counter err
done
$LINK -fsycl-device-code-split=off main.o set.o get.o -o p
assert_stdout '40 42' ./p

# The address of a virtual function is valid only in the image that constructed the object.
cat >shape.h <<'EOF'
#include <sycl/sycl.hpp>
namespace ext = sycl::ext::oneapi::experimental;
struct Shape { SYCL_EXTERNAL SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(ext::indirectly_callable) virtual int area(); };
inline sycl::queue q;
inline Shape *shape = sycl::malloc_device<Shape>(1, q);
EOF
cat >set.cpp <<'EOF'
#include "shape.h"
int Shape::area() { return 42; }
extern "C" int set() { return q.single_task([at = shape] { new (at) Shape; }).wait(), 0; }
EOF
cat >get.cpp <<'EOF'
#include "shape.h"
struct Call {
  Shape *at;
  int *p;
  void operator()() const { *p = at->area(); }
  auto get(ext::properties_tag) const { return ext::properties{ext::assume_indirect_calls}; }
};
extern "C" int get() {
  int *p = sycl::malloc_shared<int>(1, q);
  return q.single_task(Call{shape, p}).wait(), *p;
}
EOF
$ICPX -c set.cpp get.cpp
assert_link_statistics "units=1" $LINK main.o set.o get.o -o p
# The CPU device cannot link images at run time, so this program runs only without code splitting, as with the stock
# link.
$LINK -fsycl-device-code-split=off main.o set.o get.o -o p
assert_stdout '0 42' ./p
