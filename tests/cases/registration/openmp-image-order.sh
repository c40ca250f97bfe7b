# The image of the newest architecture is where libomptarget looks: last up to release 20, and first from 21.
# Needs: cuda openmp19
use_gpu_openmp sm_80,sm_86
print_main_source >main.c
$STOCK -x c -c main.c
list_image_architectures() { offlink inspect --json "$1" | jq -r '[.files[0].images[].architecture] | join(" ")'; }
$LINK main.o -o p
assert_stdout "sm_80 sm_86" list_image_architectures p

echo 'int main(void) {
#pragma omp target teams ompx_bare num_teams(1) thread_limit(1)
  ;
}' >bare.c
$LINK_CC -O2 -fopenmp -fopenmp-extensions --offload-arch=sm_80,sm_86 --cuda-path="$CUDA_PATH" -nogpulib -nogpuinc -w bare.c -o p
assert_stdout "sm_86 sm_80" list_image_architectures p
