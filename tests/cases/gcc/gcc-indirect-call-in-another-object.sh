# With GCC 14, a kernel translates a host function pointer even if the `indirect` function is in another object. An
# object with no other device code also links, although GCC omits its function from the table.
# Needs: gcc14
cat >a.c <<'EOF'
int apply(int (*function)(int)) {
  int result;
#pragma omp target map(from : result) firstprivate(function)
  result = function(5);
  return result;
}
int negated(int);
int main(void) { return apply(negated) != -5; }
EOF
cat >only.c <<'EOF'
#pragma omp begin declare target indirect
int negated(int x) { return -x; }
#pragma omp end declare target
EOF
{
  cat only.c
  echo 'int unused;' | print_declare_target
} >b.c
cat >inside.sh <<'EOF'
set -e
gcc -O2 -fopenmp -c a.c b.c only.c
offlink gcc -O2 -fopenmp a.o b.o -o p
offlink gcc -O2 -fopenmp a.o only.o -o alone 2>warnings
gcc -O2 -fopenmp -Dnegated=other -c only.c -o other.o
offlink gcc -O2 -fopenmp other.o a.o b.o -o both
EOF
run_in_root gcc14 bash inside.sh
for program in p both; do
  grep -qaE 'call.*GOMP_target_map_indirect_ptr' $program || fail_test "the kernel of $program calls the host's address"
done
assert_file_contains 'b.o has a `declare target indirect` function' <(offlink explain p)
assert_file_contains 'only.o: the compiler has not listed the `indirect` function `negated`' warnings
offlink check p alone both
