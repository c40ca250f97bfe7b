# Helpers for the GCC test cases. Programs run with libgomp's nvptx plugin and a mock CUDA driver that prints calls.
GOMP="-fopenmp -O2"
NVPTX="$GOMP -foffload=nvptx-none"
AMDGCN="$GOMP -foffload=amdgcn-amdhsa"
unset OMP_TARGET_OFFLOAD LD_LIBRARY_PATH

mkdir driver
gcc -w -shared -fPIC "$SUPPORT/recording-driver.c" -o driver/libcuda.so.1

run_with_mock_driver() { LD_LIBRARY_PATH=$PWD/driver OMP_TARGET_OFFLOAD=mandatory timeout 20 "$@"; }

# print_trace PROGRAM: prints, on one line, the function of each kernel launch, and NAME=INITIAL_VALUE for each variable
# update.
print_trace() {
  run_with_mock_driver "$@" | sed -nE 's/^launch ([^$]+).*/\1/p; s/^update ([a-z][a-z_]*)[^=]*=/\1=/p' | paste -sd' '
}

# print_target_region NAME [STATEMENT] [CLAUSES]: prints a function NAME that runs STATEMENT in a target region and
# returns the variable `r`.
print_target_region() {
  cat <<EOF
int $1(void) {
  int r = 0;
#pragma omp target map(r) ${3-}
  ${2:-r = 1};
  return r;
}
EOF
}

# print_update_source NAME VARIABLE: prints a function NAME that copies VARIABLE to the device and increments it there.
print_update_source() {
  echo "int $1(void) {"
  echo "#pragma omp target update to($2)"
  echo '#pragma omp target'
  echo "$2++; return 0; }"
}

# run_on_cpu_device PROGRAM: runs PROGRAM on the CPU device, and prints its output on one line.
run_on_cpu_device() { timeout 60 offlink run "$@" | paste -sd' '; }

# print_host_main_source FUNCTION...: prints a program that prints the result of each FUNCTION.
print_host_main_source() {
  echo '#include <stdio.h>'
  printf 'int %s(void);\n' "$@"
  echo 'int main(void) {'
  printf 'printf("%%d\\n", %s());\n' "$@"
  echo '}'
}

# assert_ptx_links PROGRAM: asserts that ptxas and nvlink accept the PTX that PROGRAM passes to the driver.
assert_ptx_links() {
  rm -rf ptx
  mkdir ptx
  PTX_DIR=ptx run_with_mock_driver "$@" >/dev/null
  printf '%s\n' ptx/*.ptx | xargs -P2 -I{} "$CUDA_PATH/bin/ptxas" -w -O0 -c -arch=sm_75 {} -o {}.cubin
  "$CUDA_PATH/bin/nvlink" -w -arch=sm_75 ptx/*.cubin -o ptx/all --suppress-stack-size-warning
}

# extract_amdgcn_image PROGRAM: writes PROGRAM's code object to PROGRAM.hsaco.
extract_amdgcn_image() { objcopy -O binary --only-section=.offlink.amdgcn "$1" "$1.hsaco"; }

# list_amdgcn_variables PROGRAM: prints the initial value of each variable in the offload table of PROGRAM's code
# object, in table order.
list_amdgcn_variables() {
  extract_amdgcn_image "$1"
  local table_address
  table_address=$(readelf -W --dyn-syms "$1.hsaco" | sed -nE 's/.*: (\w+) .*offload_var_table/\1/p')
  readelf -rW "$1.hsaco" | grep ^0 | sort | sed -n "/^$table_address/,\$p" | while read -r _ _ _ address _; do
    readelf -lW "$1.hsaco" | while read -r segment_type file_offset segment_address _ segment_size _; do
      if [ "$segment_type" = LOAD ] && ((0x$address >= segment_address && 0x$address < segment_address + segment_size)); then
        od -An -td4 -N4 -j$((0x$address - segment_address + file_offset)) "$1.hsaco"
      fi
    done
  done | xargs
}
