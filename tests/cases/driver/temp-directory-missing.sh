# If TMPDIR does not exist, a command succeeds when it needs no temporary directory or the compiler falls back to
# another.
cat >a.c <<'EOF'
int main(void) {
  int r = 1;
#pragma omp target map(from : r)
  r = 0;
  return r;
}
EOF
export TMPDIR=$PWD/gone
offlink gcc -fopenmp -foffload=nvptx-none -c a.c
offlink gcc -fopenmp -foffload=nvptx-none a.o -o p
