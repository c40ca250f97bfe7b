# The device sanitizer needs whole-program tables, so instrumented objects share one codegen unit.
# Needs: sycl
use_sycl
sanitizer_flags="-Xarch_device -fsanitize=address"
print_sycl_kernel a '41 + one' >a.cpp
print_sycl_kernel b 'p[one + 1]' >b.cpp
$ICPX $sanitizer_flags -c a.cpp b.cpp
compile_host_main a b
assert_link_statistics units=1 $LINK $sanitizer_flags main.o a.o b.o -o p
assert_fails_with out-of-bounds ./p
