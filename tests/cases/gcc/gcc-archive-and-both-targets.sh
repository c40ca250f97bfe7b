# In a program with nvptx and amdgcn images and unused archive members, each target region launches the correct kernel.
# Needs: cuda
. "$SUPPORT/gcc.sh"
print_target_region alpha >a.c
print_target_region beta >b.c
# The linker inspects this member to resolve the common symbol, but does not extract it.
{
  echo 'int probed;'
  print_target_region spare
} >spare.c
{
  echo 'int probed;'
  print_host_main_source beta alpha
} >main.c
gcc $GOMP -fcommon -c a.c b.c spare.c main.c
ar rc libk.a spare.o b.o a.o
assert_link_statistics "units=4 images=2 kernels=4 host-links=1" offlink gcc $GOMP -foffload=nvptx-none,amdgcn-amdhsa main.o libk.a -o p
assert_stdout "beta alpha" print_trace ./p
assert_ptx_links ./p
extract_amdgcn_image p
readelf -W --dyn-syms p.hsaco >symbols
assert_file_contains alpha._omp_fn.0.kd symbols
assert_file_excludes spare symbols
readelf -d p >dynamic
assert_file_excludes TEXTREL dynamic

assert_link_statistics "images=1" offlink gcc $AMDGCN -foffload-options=amdgcn-amdhsa=-march=gfx906 -foffload-options=nvptx-none=-mnonsense \
  main.o libk.a -o p
extract_amdgcn_image p
readelf -h p.hsaco >header
assert_file_contains gfx906 header
assert_fails_with -mnonsense offlink gcc $NVPTX -foffload-options=-mnonsense main.o libk.a -o p

# The link succeeds without -fopenmp, and with CUDA 12's ptxas on PATH, which rejects GCC's default architecture.
clear_cache
PATH=$PATH:$CUDA_PATH/bin offlink gcc -foffload=nvptx-none main.o libk.a -lgomp -o p
assert_stdout "beta alpha" print_trace ./p
offlink gcc $GOMP -foffload=disable main.o libk.a -o p
assert_stdout $'1\n1' ./p
