# Every file that a job's tool opens is either covered by the job's cache key or matches SYSTEM_FILES.
# Needs: cuda sycl
SYSTEM_FILES='^/(proc|sys|dev)/|/(os-release|debian_version)$|/ld\.so\.(cache|conf)|/locale|/gconv/|\.icd$'
SYSTEM_FILES+='|/(ld-linux|lib(c|dl|edit|ffi|gcc_s|m|pthread|rt|stdc\+\+|tinfo|util|xml2|z|z3|zstd|bsd|md|lzma|icu\w+)\.so)'
# Intel's OpenCL runtime loads an OpenMP runtime for its thread pool, which generates no code.
SYSTEM_FILES+='|/libi?omp5?\.so'

# assert_key_is_complete TOOL_PATTERNS COMMAND...: asserts that COMMAND runs a tool matching each pattern, and that the
# cache keys cover every non-system file that those tools read.
assert_key_is_complete() {
  local tool trace file
  rm -f trace.*
  clear_cache
  OFFLINK_TRACE_KEYS=1 strace -ff -z -y -e trace=execve,open,openat -o trace "${@:2}" 2>log
  assert_file_excludes "is not cached" log
  sed -n 's/^offlink: [^ ]* depends on //p' log | xargs realpath | sort -u >covered
  for tool in $1; do
    # Exclude the host link, which runs the same linker with the registration object as an input.
    grep -lE "^execve\(\"[^\"]*/$tool\"" trace.* | xargs -r grep -L offlink-registration >traces || true
    [ -s traces ] || fail_test "$tool did not run"
    while read -r trace; do
      sed -nE '/O_DIRECTORY|O_WRONLY|O_RDWR/d; s/^open.* = [0-9]+<(.*)>$/\1/p' "$trace"
    done <traces | sort -u | { grep -Ev "$SYSTEM_FILES|^$TMPDIR/" || true; } | while read -r file; do
      [ ! -f "$file" ] || grep -qxF "$file" covered || fail_test "$tool opens $file, which its key omits"
    done
  done
}

echo 'int value(void) { return 5; }' | $CC -fPIC -x c -c - -o value.o
$AR rcsT libvalue.a value.o
{
  echo 'int value(void);'
  print_kernel_source a 'value()'
} >a.c
print_main_source a >main.c
$CC $OMP_LTO -c main.c a.c
OFFLINK_LIBLLVM=0 assert_key_is_complete "clang ld(.lld)?" $LINK_CC $OMP_LTO main.o a.o -L. -lvalue -o p

for gpu in "hip ld.lld" "cuda-lto ptxas nvlink fatbinary"; do
  use_gpu ${gpu%% *}
  echo 'KERNEL k(int *p) { *p = 1; } int main() { k<<<1, 1>>>(nullptr); }' | compile_gpu_object k
  assert_key_is_complete "${gpu#* }" $LINK k.o -o p
done

(
  . "$SUPPORT/gcc.sh"
  PATH=${PATH%:"$CUDA_PATH"/bin}
  print_target_region main >main.c
  gcc $GOMP -fPIC -c main.c
  assert_key_is_complete "lto1 as ld ld.bfd" offlink gcc $GOMP -Wl,--offlink-cpu main.o -o p
)

use_sycl
print_sycl_kernel main 'twice(one)' 'SYCL_EXTERNAL int twice(int);' >main.cpp
print_sycl_function 'int twice(int value) { return 2 * value; }' >twice.cpp
$ICPX -fsycl-targets=spir64_x86_64 -w -c main.cpp twice.cpp
assert_key_is_complete "llvm-link sycl-post-link llvm-spirv opencl-aot" $LINK -fsycl-targets=spir64_x86_64 main.o twice.o -o p
