# Setup and helpers that every test case sources. A case runs in an empty directory with an empty cache and
# OFFLINK_STRICT=1, and fails at the first failing command. "# Needs: NAME..." lists the toolchains from scripts/setup
# that it requires.
set -Eeuo pipefail
trap 'echo "FAIL at line $LINENO: $BASH_COMMAND"' ERR
ulimit -c 0
cp "$SUPPORT"/*.h .

CC=clang-22 CXX=clang++-22 AR=llvm-ar-22 OBJCOPY=llvm-objcopy-22
LINK_CC="offlink $CC" LINK_CXX="offlink $CXX"
LINKERS="bfd gold lld mold"
CUDA_PATH=$TOOLCHAINS/cuda
OMP="-fopenmp -fopenmp-targets=x86_64-unknown-linux-gnu"
OMP_LTO="$OMP -O2 -foffload-lto"

# fail_test MESSAGE...: prints MESSAGE and exits with status 1.
fail_test() {
  echo "FAIL: $*"
  exit 1
}

# assert_stdout EXPECTED_OUTPUT COMMAND...: asserts that COMMAND succeeds and prints EXPECTED_OUTPUT.
assert_stdout() {
  local expected_output=$1 actual_output
  shift
  actual_output=$("$@") || fail_test "$* exited with status $?"
  [ "$actual_output" = "$expected_output" ] || fail_test "$* printed '$actual_output', expected '$expected_output'"
}

# assert_fails_with EXPECTED_TEXT COMMAND...: asserts that COMMAND fails without crashing, and that its standard error,
# which is saved in the file `err`, contains EXPECTED_TEXT.
assert_fails_with() {
  local expected_text=$1
  shift
  if "$@" 2>err; then
    fail_test "$* succeeded, expected a failure with: $expected_text"
  fi
  cat err
  assert_file_excludes 'Stack dump\|panicked' err
  assert_file_contains "$expected_text" err
}

# assert_file_contains TEXT FILE: asserts that FILE contains the fixed string TEXT.
assert_file_contains() { grep -qaF -- "$1" "$2" || fail_test "$2 does not contain '$1'"; }

# assert_file_excludes PATTERN FILE: asserts that no line of FILE matches the basic regular expression PATTERN.
assert_file_excludes() {
  if grep -qa -- "$1" "$2"; then
    fail_test "$2 unexpectedly matches '$1'"
  fi
}

# assert_link_statistics "NAME=VALUE..." COMMAND...: asserts that COMMAND succeeds, and that its OFFLINK_STATS output,
# which is saved in the file `stats`, contains each NAME=VALUE.
assert_link_statistics() {
  local statistic expected_statistics=$1
  shift
  OFFLINK_STATS=1 "$@" 2>stats || fail_test "$* exited with status $?: $(cat stats)"
  for statistic in $expected_statistics; do
    grep -q " $statistic " stats || fail_test "expected $statistic in the link statistics: $(cat stats)"
  done
}

# get_statistic NAME: prints a value from the file that assert_link_statistics saves.
get_statistic() { sed -nE "s/.* $1=([0-9]+) .*/\1/p" stats; }

clear_cache() { rm -rf "$OFFLINK_CACHE_DIR"; }

# run_in_root TOOLCHAIN COMMAND...: runs COMMAND with the /usr of a toolchain that is another release of Debian.
run_in_root() {
  # shellcheck disable=SC2016
  unshare --map-root-user --mount sh -c 'mount --bind "$0" /usr && exec "$@"' "$TOOLCHAINS/$1/usr" "${@:2}"
}

# print_kernel_source NAME VALUE: prints a function NAME whose OpenMP kernel returns VALUE on the device, and -1 on the
# host.
print_kernel_source() {
  cat <<EOF
#include "dev.h"
int $1(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? $2 : -1;
  return r;
}
EOF
}

# print_main_source FUNCTION...: prints a program that prints 1 from its own kernel, then the result of each FUNCTION.
print_main_source() {
  print_kernel_source own 1
  for function_name; do
    echo "int $function_name(void);"
  done
  echo 'int main(void) { printf("%d", own());'
  for function_name; do
    echo "  printf(\" %d\", $function_name());"
  done
  echo '}'
}

# use_gpu hip|bundle|cuda|cuda-lto [CLANG_VERSION] [ARCHITECTURES]: sets the commands COMPILE, LINK (offlink) and STOCK
# (the stock link). Both links use a mock runtime that prints each call. Sources need only gpu.h.
use_gpu() {
  local clang=clang++-${2:-22} common_flags language
  case $1 in
  hip | bundle)
    common_flags="-fgpu-rdc --offload-arch=${3:-gfx90a} -nogpulib" language=hip
    if [ "$1" = hip ]; then
      common_flags+=" --offload-new-driver"
    else
      common_flags+=" --no-offload-new-driver"
    fi
    STOCK="$clang -O2 $common_flags --hip-link -no-hip-rt -Qunused-arguments"
    ;;
  *)
    common_flags="-fgpu-rdc --offload-new-driver --offload-arch=${3:-sm_80} -nogpulib --cuda-path=$CUDA_PATH" language=cuda
    if [ "$1" = cuda-lto ]; then
      common_flags+=" -foffload-lto"
    fi
    STOCK="$clang -O2 --offload-link --cuda-path=$CUDA_PATH"
    PATH=$PATH:$CUDA_PATH/bin
    ;;
  esac
  $CC -fPIC -c -DRUNTIME=$language "$SUPPORT/recording-runtime.c" -o runtime.o
  STOCK+=" -Wl,runtime.o"
  COMPILE="$clang -O2 -x $language -nogpuinc -Wno-unknown-cuda-version $common_flags -include gpu.h -c"
  LINK="offlink $STOCK"
}

# use_nvcc [TOOLCHAIN]: sets the commands NVCC, COMPILE, STOCK and LINK for -dlto. Both links use a mock runtime that prints
# each call. A kernel with the statement PADDING is large enough for a group.
use_nvcc() {
  NVCC=$TOOLCHAINS/${1:-cuda}/bin/nvcc
  $CC -fPIC -c -DRUNTIME=cuda "$SUPPORT/recording-runtime.c" -o runtime.o
  COMPILE="$NVCC -arch=sm_90 -dlto -dc -include $SUPPORT/../gpu/nvidia/nvcc/padding.h"
  STOCK="$NVCC -arch=sm_90 -dlto -cudart shared runtime.o"
  export LD_LIBRARY_PATH=$TOOLCHAINS/${1:-cuda}/lib
  LINK="offlink $STOCK"
}

# print_nvcc_kernel NAME [STATEMENT]: prints a file whose function launch_NAME launches one large kernel, NAME.
print_nvcc_kernel() {
  echo "extern \"C\" __global__ void $1(int *p) { PADDING; ${2:-*p += 1;} } void launch_$1() { $1<<<1, 1>>>(nullptr); }"
}

# use_conda_clang VERSION: puts clang-VERSION and clang++-VERSION on PATH. They use the system's host libraries, and the
# OpenMP runtime of clang 22.
use_conda_clang() {
  mkdir -p bin
  for name in clang clang++; do
    printf '#!/bin/sh\nexec %s "$@"\n' "$TOOLCHAINS/clang$1/bin/clang --driver-mode=$([ $name = clang ] && echo gcc || echo g++) \
--no-default-config --target=x86_64-pc-linux-gnu --gcc-toolchain=/usr --ld-path=/usr/bin/ld -Qunused-arguments -L/usr/lib/llvm-22/lib -L$PWD/bin" >"bin/$name-$1"
  done
  chmod +x bin/*
  # Clang 20 links this into every OpenMP program.
  echo '!<arch>' >bin/libomptarget.devicertl.a
  PATH=$PWD/bin:$PATH
}

# use_gpu_openmp ARCHITECTURES: sets STOCK and LINK for OpenMP on a GPU, with clang 19's device runtime.
use_gpu_openmp() {
  local library_directory=$TOOLCHAINS/openmp19/usr/lib/llvm-19/lib
  PATH=$PATH:$CUDA_PATH/bin
  STOCK="clang++-19 -O2 -fopenmp -foffload-lto --offload-arch=$1 -Qunused-arguments -Wno-unknown-cuda-version
    -L$library_directory -isystem $library_directory/clang/19/include --libomptarget-nvptx-bc-path=$library_directory
    --cuda-path=$CUDA_PATH/targets/x86_64-linux --rocm-device-lib-path=$TOOLCHAINS/rocm-device-libs/lib/amdgcn/bitcode"
  LINK="offlink $STOCK"
}

# list_kernels PROGRAM: prints the names of PROGRAM's GPU kernels on one line.
list_kernels() { "$KERNELS" list-kernels "$1" | cut -d' ' -f2 | sort -u | paste -sd' '; }

# compare_kernels "NAME=COUNT..." STOCK_PROGRAM OFFLINK_PROGRAM: asserts that the kernel comparison reports each
# NAME=COUNT and worse=0, and that the images match.
compare_kernels() {
  "$KERNELS" compare-kernels "$2" "$3" | tee comparison
  for statistic in $1 worse=0; do
    head -1 comparison | grep -qw "$statistic" || fail_test "expected $statistic in the kernel comparison"
  done
  assert_same_image "$2" "$3"
}

# assert_same_image STOCK_PROGRAM OFFLINK_PROGRAM: asserts that their images have the same variables, constructor
# arrays, metadata and hidden arguments.
assert_same_image() {
  offlink diff "$1" "$2" >differences || [ $? = 1 ]
  if grep '^ *differs' differences; then
    fail_test "the images of $1 and $2 differ"
  fi
}

# assert_reads_constant PROGRAM KERNEL VARIABLE: asserts that the machine code of KERNEL, which reads element 1 of the int
# array VARIABLE, has the offset that the element has in the image's constant bank.
assert_reads_constant() {
  local offset
  rm -rf images
  offlink extract "$1" -o images >/dev/null
  offset=$(readelf -sW images/*.cubin 2>/dev/null | awk -v name="$3" '$NF == name { print $2 }')
  assert_file_contains "$(printf 'c[0x3][%#x]' $((0x$offset + 4)))" <(PATH=$CUDA_PATH/bin:$PATH cuobjdump -sass -fun "$2" images/*.cubin)
}

# assert_diff_reports EXPECTED_TEXT BEFORE AFTER: asserts that `offlink diff` exits with 1 and prints EXPECTED_TEXT.
assert_diff_reports() {
  local status=0
  offlink diff "$2" "$3" >differences || status=$?
  [ $status = 1 ] || fail_test "offlink diff $2 $3 exited with status $status, expected 1"
  assert_file_contains "$1" differences
}

# replace_tool TOOL SCRIPT: creates ./toolchain, a copy of clang 22 in which TOOL runs the shell code SCRIPT.
replace_tool() {
  local llvm_prefix=/usr/lib/llvm-22
  mkdir -p toolchain/bin
  ln -s $llvm_prefix/lib toolchain/lib
  ln -s $llvm_prefix/bin/* toolchain/bin
  rm -f toolchain/bin/clang "toolchain/bin/$1"
  cp $llvm_prefix/bin/clang toolchain/bin/clang
  printf '#!/bin/bash\n%s\n' "$2" >"toolchain/bin/$1"
  chmod +x "toolchain/bin/$1"
}

# print_declare_target: prints standard input inside an `omp declare target` block.
print_declare_target() {
  echo '#pragma omp declare target'
  cat
  echo '#pragma omp end declare target'
}

# use_sycl [TOOLCHAIN]: sets the commands ICPX and LINK. Programs run on the OpenCL CPU device.
use_sycl() {
  SYCL=$TOOLCHAINS/${1:-sycl}
  ICPX="$SYCL/bin/icpx -fsycl -O2"
  LINK="offlink $ICPX"
  export LD_LIBRARY_PATH=$SYCL/lib
}

# copy_sycl_prefix DIRECTORY: creates a copy of DPC++ that has no lib/libsycl.so, which offlink tells the release by.
copy_sycl_prefix() {
  mkdir -p "$1"/{lib,bin/compiler}
  ln -s "$SYCL"/lib/* "$1/lib"
  ln -s "$SYCL"/bin/compiler/* "$1/bin/compiler"
  rm "$1"/lib/libsycl.so "$1"/bin/compiler/clang{,++}
  cp "$SYCL/bin/compiler/clang" "$1/bin/compiler"
  ln -s clang "$1/bin/compiler/clang++"
  cp "$SYCL"/bin/icpx* "$1/bin"
}

# print_sycl_kernel NAME EXPRESSION [DECLARATIONS]: prints a function NAME that evaluates EXPRESSION in a kernel.
# EXPRESSION can use `one`, whose value 1 is unknown at compile time.
print_sycl_kernel() {
  cat <<EOF
#include <sycl/sycl.hpp>
namespace ext = sycl::ext::oneapi::experimental;
${3-}
extern "C" int $1() {
  sycl::queue q;
  int *p = sycl::malloc_shared<int>(1, q);
  *p = 1;
  q.single_task([=] { int one = *p; *p = ($2); }).wait();
  return *p;
}
EOF
}

# print_sycl_function DECLARATION...: prints each DECLARATION for host and device, without needing the SYCL headers.
print_sycl_function() { printf '__attribute__((sycl_device)) %s\n' "$@"; }

# compile_host_main FUNCTION...: compiles main.o, which has no device code and prints the result of each FUNCTION.
compile_host_main() {
  {
    echo 'int printf(const char *, ...); int main(void) { const char *gap = "";'
    for function_name; do
      echo "int $function_name(void); printf(\"%s%d\", gap, $function_name()); gap = \" \";"
    done
    echo '}'
  } | $CC -x c -c - -o main.o
}

# assert_check_reports EXPECTED_TEXT ARGUMENT...: asserts that `offlink check` exits with 1 and prints EXPECTED_TEXT.
assert_check_reports() {
  local status=0
  offlink check "${@:2}" >check-errors || status=$?
  [ $status = 1 ] || fail_test "offlink check ${*:2} exited with status $status, expected 1: $(cat check-errors)"
  assert_file_contains "$1" check-errors
}

# compile_gpu_object NAME: compiles standard input to NAME.o. Requires a prior call to use_gpu.
compile_gpu_object() {
  cat >source.hip
  $COMPILE -fPIC source.hip -o "$1.o"
}

# use_compile hip|cuda [OPTION...]: sets COMPILE, a stock command that needs only gpu.h, and STOCK, which links its objects
# with a mock runtime that prints each call.
use_compile() {
  local clang=clang++-${CLANG_VERSION:-22} flags="--offload-arch=gfx90a"
  [ "$1" = hip ] || flags="--offload-arch=sm_90 --cuda-path=$CUDA_PATH" PATH=$PATH:$CUDA_PATH/bin
  $CC -fPIC -c -DRUNTIME="$1" "$SUPPORT/recording-runtime.c" -o runtime.o
  COMPILE="$clang -O2 -x $1 $flags -nogpuinc -nogpulib -Wno-unknown-cuda-version -include gpu.h ${*:2} -c"
  STOCK="$clang -Wl,runtime.o"
}

# print_large_kernel DECLARATOR [STATEMENT]: prints a kernel of a `float *p` that is large enough to be a unit of a compile.
print_large_kernel() {
  echo "$1(float *p) { ${2-}"
  for index in {1..70}; do
    echo "p[THREAD + $index] = p[THREAD * $index] * p[$index + 500] + p[THREAD + ${#1}] / 3;"
  done
  echo '}'
}

# compile_both "NAME=VALUE..." SOURCE: compiles SOURCE with one command line to stock.o, and through offlink to k.o.
compile_both() {
  $COMPILE "$2" -o k.o
  mv k.o stock.o
  assert_link_statistics "$1" offlink $COMPILE "$2" -o k.o
}
