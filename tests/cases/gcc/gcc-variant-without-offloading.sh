# The CPU device rejects a `declare variant` on device kind that -foffload=disable resolved for the host, but only if a
# kernel calls it.
. "$SUPPORT/gcc.sh"
cat >variant.h <<'EOF'
static int fast(void) { return 2; }
#pragma omp declare variant(fast) \
  match(device = {kind(nohost)})
static int slow(void);
EOF
for expression in 'slow()' 1; do
  {
    echo '#include "variant.h"'
    echo '__attribute__((noinline)) static int slow(void) { return 1; }'
    print_target_region user "r = $expression"
  } >user.c
  print_host_main_source user >main.c
  for compiler in gcc g++; do
    $compiler $GOMP -w -fPIC -foffload=disable -c user.c main.c
    link_command="offlink $compiler $GOMP -foffload=disable -Wl,--offlink-cpu main.o user.o -o p"
    if [ $expression = 1 ]; then
      $link_command
    else
      assert_fails_with 'user.o: the CPU device cannot model a `declare variant`' $link_command
    fi
  done
done
