# Units keep one instance of each variable and one address for each function, for every kind of device output.
# Needs: cuda
{
  cat <<'END'
static __device__ int counter;
__device__ float table[4] = {1, 2, 3, 4};
__constant__ float weights[4];
static __device__ const float steps[3] = {5, 6, 7};
static __shared__ float tile[8];
inline __device__ int &get_state() { static int state; return state; }
inline __device__ __attribute__((noinline)) float read_tile() { return tile[THREAD]; }
inline __device__ __attribute__((noinline)) float scale(float v) { return v * steps[THREAD]; }
END
  print_large_kernel 'KERNEL a' 'counter++; get_state()++; *p = scale(*p) + table[THREAD];'
  print_large_kernel 'KERNEL bb' '*p = counter + get_state() + weights[THREAD];'
  print_large_kernel 'KERNEL ccc' 'tile[THREAD] = *p; BARRIER(); *p = read_tile();'
  print_large_kernel 'KERNEL dddd' 'tile[THREAD + 1] = scale(*p); BARRIER(); *p = read_tile();'
  print_large_kernel 'KERNEL eeeee' '*p = scale(p[1]);'
  echo 'int main() { a<<<1, 1>>>(nullptr); }'
} >k.cpp

# count_definitions NAME FILE: prints how many variables of FILE's first machine code image have NAME in theirs.
count_definitions() {
  rm -rf images
  offlink extract "$2" -o images >/dev/null
  readelf -sW "$(find images -type f ! -name '*.ptx' | head -1)" 2>/dev/null | awk '$3 > 0 && $7 != "UND" { print $2, $NF }' | sort -u | grep -c "$1"
}
check_variables() {
  for name in counter get_state table weights; do
    assert_stdout 1 count_definitions $name "$1"
  done
}
for variant in 'hip -g' 'hip --offload-new-driver' 'cuda --no-offload-new-driver'; do
  use_compile $variant
  compile_both 'kernels=5' k.cpp
  assert_file_excludes 'offlink: the' stats
  "$KERNELS" compare-kernels stock.o k.o | grep 'worse=0 absent=0'
  check_variables k.o
done
# The PTX for later GPUs is one valid module.
ptxas -arch sm_90 images/*.ptx -o jit.cubin

# With relocatable device code, another file can use the functions and variables, and the source can be built twice.
echo '__device__ float exported(float v) { return v + counter; }' >>k.cpp
echo '__device__ float exported(float); extern __device__ float table[4];
inline __device__ int &get_state() { static int state; return state; }
KERNEL user(float *p) { *p = exported(table[1]) + get_state()++; }' >user.cpp
for variant in bundle 'hip -g' cuda cuda-lto; do
  use_gpu ${variant% -g}
  [[ $variant != *-g ]] || COMPILE+=' -g'
  $COMPILE user.cpp
  compile_both 'kernels=5' k.cpp
  assert_file_excludes 'offlink: the' stats
  $STOCK stock.o user.o -o stock
  $STOCK k.o user.o -o program
  "$KERNELS" compare-kernels stock program | grep 'worse=0 absent=0'
  check_variables program
done
