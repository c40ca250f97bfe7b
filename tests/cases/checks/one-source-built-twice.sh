# Two compilations of a static function produce kernels with the same name. The link is rejected if their code differs,
# and succeeds otherwise.
cat >work.h <<'EOF'
#include "dev.h"
static int work(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? (int)(VALUE * (r + 1.0)) : -1;
  return r;
}
EOF
printf '#include "work.h"\nint NAME(void) { return work(); }\n' >k.c
{
  echo 'static int before(int v) { return v * 3; }' | print_declare_target
  print_kernel_source first 'before(1)'
  cat k.c
} >other.c
sed -i 's/map(from : r)/map(r)/' work.h
print_main_source a b >main.c
for options in "" -O2 -foffload-lto "-O2 -foffload-lto"; do
  $CC $OMP $options -c main.c
  $CC $OMP $options -c -DNAME=a -DVALUE=11 k.c -o first.o
  for source in k.c other.c; do
    $CC $OMP $options -c -DNAME=b -DVALUE=22 $source -o second.o
    assert_fails_with "first.o and second.o have different kernels under one name, the target region at line 4 of \`work\`" \
      $LINK_CC $OMP $options main.o first.o second.o -o p
    $CC $OMP $options -c -DNAME=b -DVALUE=11 $source -o second.o
    $LINK_CC $OMP $options main.o first.o second.o -o p
    assert_stdout "1 11 11" ./p
  done
done
