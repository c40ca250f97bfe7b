# An unknown IR construct merges all objects into one codegen unit. Debug information does not.
# Needs: sycl
use_sycl
print_sycl_kernel a 'one + 1' >a.cpp
print_sycl_kernel b 'one + 2' >b.cpp
print_sycl_function '__attribute__((section("vendor"))) int placed(int v) { return v; }' >section.cpp
compile_host_main a b
$ICPX -g -c a.cpp &
$ICPX -c b.cpp section.cpp
wait $!
assert_link_statistics units=2 $LINK main.o a.o b.o -o p
assert_link_statistics units=1 $LINK main.o a.o b.o section.o -o p
assert_stdout "2 3" ./p
assert_file_contains 'section.o has unsupported section `vendor`' <(offlink explain p)
