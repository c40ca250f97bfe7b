# libsycl 9, the runtime of DPC++ 2026, loads the descriptor that offlink writes for it, and runs a kernel from it. Its
# compiler is not packaged, so the device code is from DPC++ 2025 in a prefix that has the later runtime.
# Needs: sycl sycl2026-runtime
use_sycl
runtime=$TOOLCHAINS/sycl2026-runtime
copy_sycl_prefix later
ln -s "$runtime/lib/libsycl.so" later/lib
for name in first second; do
  cat >$name.cpp <<EOF
template <class Name, class Body> [[clang::sycl_kernel]] void launch(const Body &body) { body(); }
void $name(int *p) { launch<class $name>([=] { *p = sizeof "$name"; }); }
EOF
done
cat >main.cpp <<'EOF'
#include <sycl/sycl.hpp>
int main() {
  sycl::queue q;
  int *p = sycl::malloc_shared<int>(1, q);
  for (auto id : sycl::get_kernel_ids()) {
    auto kernel = sycl::get_kernel_bundle<sycl::bundle_state::executable>(q.get_context(), {id}).get_kernel(id);
    q.submit([&](sycl::handler &h) { h.set_arg(0, p), h.single_task(kernel); }).wait();
    printf("%s %d\n", id.get_name(), *p);
  }
}
EOF
$ICPX -c first.cpp second.cpp
assert_link_statistics images=2 offlink later/bin/icpx -fsycl -fsycl-link -v first.o second.o -o device.o
assert_file_excludes clang-offload-wrapper stats
g++ -std=c++17 -w -I"$runtime/include" main.cpp device.o -L"$runtime/lib" -lsycl -o p
OCL_ICD_FILENAMES=$SYCL/lib/libintelocl.so LD_LIBRARY_PATH=$runtime/lib:$SYCL/lib ./p | sort >output
assert_stdout $'_ZTSZ5firstPiE5first 6\n_ZTSZ6secondPiE6second 7' cat output
