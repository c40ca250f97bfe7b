# SPIR-V and ahead-of-time targets link in every code split mode, including with objects that lack a target or are
# prelinked.
# Needs: sycl
use_sycl
aot_target=-fsycl-targets=spir64_x86_64 both_targets=-fsycl-targets=spir64_x86_64,spir64
print_sycl_kernel a '41 + one' 'extern "C" void other() { sycl::queue().single_task([] {}); }' >a.cpp
print_sycl_kernel b '6 + one' >b.cpp
mkdir edited
$ICPX $both_targets -c a.cpp
$ICPX -c b.cpp
$ICPX $aot_target -fno-sycl-rdc -c b.cpp -o prelinked.o
compile_host_main a b

for mode in auto:2 per_source:2 per_kernel:3 off:1; do
  assert_link_statistics "images=${mode#*:} kernels=3" $LINK -fsycl-device-code-split=${mode%:*} main.o a.o b.o -o p
  assert_stdout '42 7' ./p
done
# An edit reruns the split for one object, and the SPIR-V translation for one of its images.
sed s/41/51/ a.cpp >edited/a.cpp
(cd edited && $ICPX -c a.cpp)
assert_link_statistics "compiled=1 joined=1" $LINK -fsycl-device-code-split=per_kernel main.o edited/a.o b.o -o p
assert_stdout '52 7' ./p

$LINK --offload-compress main.o a.o b.o -o p
assert_stdout '42 7' ./p
assert_file_contains $'\x28\xb5\x2f\xfd' p

# The driver implicitly adds the spir64 target, so the kernel in b.o still runs.
$LINK $aot_target main.o a.o b.o -o p 2>err
assert_file_contains 'warning: b.o has no code for spir64_x86_64' err
assert_stdout '42 7' ./p
assert_fails_with 'b.o has no code for spir64_x86_64' $LINK $aot_target -fno-sycl-rdc main.o a.o b.o -o p

for link_command in "$LINK $aot_target" "$LINK $both_targets -fno-sycl-rdc" "$LINK $both_targets --offload-new-driver"; do
  $link_command main.o a.o prelinked.o -o p
  assert_stdout '42 7' ./p
  assert_file_contains sycl-spir64_x86_64 p
done
$LINK $aot_target main.o a.o prelinked.o -o warm
clear_cache
OFFLINK_JOBS=1 $LINK $aot_target main.o a.o prelinked.o -o cold
cmp warm cold
