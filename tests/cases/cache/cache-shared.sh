# A cache can be shared between checkouts and users, can be read-only, and deduplicates jobs between concurrent links.
for checkout in first second; do
  mkdir $checkout
  cp ./*.h $checkout
  for n in {1..12}; do
    print_kernel_source "k$n" "$n"
  done >$checkout/k.c
  print_main_source k1 k12 >$checkout/main.c
  (cd $checkout && $CC $OMP_LTO -c "$PWD/k.c" "$PWD/main.c")
done
link_checkout() { assert_link_statistics "$1" "${@:3}" $LINK_CC $OMP_LTO -rdynamic "$2"/*.o -o "$2/p"; }
link_checkout compiled=12 first
link_checkout compiled=0 second
assert_stdout "1 1 12" second/p

mv "$OFFLINK_CACHE_DIR" nightly
initial_listing=$(find nightly -printf '%p %T@\n' | sort)
OFFLINK_READ_ONLY_CACHE=nightly link_checkout "compiled=0 joined=0" first
assert_stdout "$initial_listing" eval "find nightly -printf '%p %T@\n' | sort"

clear_cache
for n in 1 2; do
  OFFLINK_STATS=1 $LINK_CC $OMP_LTO -rdynamic first/*.o -o p$n 2>stats$n &
done
wait
cmp p1 p2
assert_stdout 12 eval "grep -oh 'compiled=[0-9]*' stats[12] | cut -d= -f2 | paste -sd+ | xargs -I{} bash -c 'echo \$(({}))'"

# Cache entries inherit their permissions from the cache directory, regardless of the umask.
export OFFLINK_CACHE_DIR=$PWD/team
mkdir -m 2770 team
(umask 077 && link_checkout compiled=12 first)
assert_stdout "2770 660" eval "find team -mindepth 1 ! -name 'statistics-*' -printf '%m\n' | sort -u | xargs"
if ((EUID == 0)); then
  cp "$(command -v offlink)" .
  chmod -R a+rwX second "$TMPDIR"
  chmod a+rx .. .
  PATH=$PWD:$PATH link_checkout compiled=0 second setpriv --reuid=65534 --regid=0 --clear-groups
fi
