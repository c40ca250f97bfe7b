# OpenACC kernels launch with the specified dimensions, including in a program that also has OpenMP kernels.
# Needs: cuda
. "$SUPPORT/gcc.sh"
cat >acc.c <<'EOF'
#pragma acc routine vector
void fill(int *p);
int acc(void) {
  int p[640];
#pragma acc parallel loop gang num_gangs(5) vector_length(32) copyout(p)
  for (int i = 0; i < 5; i++) fill(p + 128 * i);
  return 0;
}
EOF
cat >fill.c <<'EOF'
#pragma acc routine vector
void fill(int *p) {
#pragma acc loop vector
  for (int i = 0; i < 128; i++) p[i] = i;
}
EOF
print_host_main_source acc >main.c
gcc -fopenacc -O2 -c acc.c fill.c main.c
assert_link_statistics "units=2" offlink gcc -fopenacc main.o acc.o fill.o -o p
run_with_mock_driver ./p >log
assert_file_contains 'launch acc$_omp_fn$0 5 1 32' log
assert_ptx_links ./p
assert_fails_with 'acc.o: the CPU device cannot model OpenACC' offlink gcc -fopenacc -Wl,--offlink-cpu main.o acc.o fill.o -o p

print_target_region omp >omp.c
# OpenACC runs first: libgomp lets OpenMP use a device that OpenACC initialized, but not the reverse.
print_host_main_source acc omp >main.c
gcc -fopenacc $GOMP -c acc.c omp.c main.c
assert_link_statistics "images=3" offlink gcc -fopenacc -fopenmp main.o omp.o acc.o fill.o -o p
assert_stdout "acc omp" print_trace ./p
cat omp.c acc.c >both.c
assert_fails_with 'both.c has kernels of both' offlink gcc -fopenacc -fopenmp main.o both.c fill.o -o p
