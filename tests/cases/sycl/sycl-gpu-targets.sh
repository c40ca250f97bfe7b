# Intel's GPU compiler gives the images that it gives the stock link, through the cache. A target for NVIDIA goes to
# the stock tools, and the others stay with offlink.
# Needs: sycl ocloc cuda
use_sycl
PATH=$PATH:$TOOLCHAINS/ocloc/usr/bin
LD_LIBRARY_PATH+=:$TOOLCHAINS/ocloc/usr/lib/x86_64-linux-gnu:$TOOLCHAINS/ocloc/usr/lib/llvm-14/lib
print_sycl_kernel a '41 + one' >a.cpp
print_sycl_kernel b '6 + one' >b.cpp
# These kernels call nothing in libspirv, which is not packaged.
nvidia_flags="-fsycl-libspirv-path=$SYCL/lib/devicelib-nvptx64-nvidia-cuda.bc --cuda-path=$CUDA_PATH -w"
$ICPX -fsycl-targets=spir64_gen,spir64,nvidia_gpu_sm_80 $nvidia_flags -c a.cpp b.cpp
compile_host_main a b
list_gpu_images() {
  offlink extract "$1" -o "$1-images" >/dev/null
  sha256sum "$1-images"/*spir64_gen* | cut -d' ' -f1 | sort
  rm -r "$1-images"
}
for devices in tgllp tgllp,dg1; do
  link_flags=(-fsycl-targets=spir64_gen -Xs "-device $devices" main.o a.o b.o)
  $ICPX "${link_flags[@]}" -o stock
  $LINK "${link_flags[@]}" -o p
  assert_stdout 2 grep -c . <(list_gpu_images p)
  diff <(list_gpu_images stock) <(list_gpu_images p)
  assert_link_statistics joined=0 $LINK "${link_flags[@]}" -o p
done
assert_fails_with 'ocloc failed' $LINK -fsycl-targets=spir64_gen -Xs "-device none" main.o a.o b.o -o p

assert_link_statistics "images=2 units=2" $LINK -fsycl-targets=spir64,nvidia_gpu_sm_80 $nvidia_flags main.o a.o b.o -o p
assert_stdout '42 7' ./p
$ICPX -fsycl-targets=spir64,nvidia_gpu_sm_80 $nvidia_flags main.o a.o b.o -o stock
list_triples() { offlink inspect --json "$1" | jq -r '[.files[0].images[].triple] | sort | join(" ")'; }
assert_stdout "$(list_triples stock)" list_triples p
assert_file_contains nvptx64 <(list_triples p)
$LINK -fsycl-link -fsycl-targets=spir64,nvidia_gpu_sm_80 $nvidia_flags a.o b.o -o device.o
g++ -no-pie main.o a.o b.o device.o -L"$SYCL/lib" -lsycl -o p
assert_stdout "$(list_triples stock)" list_triples p
