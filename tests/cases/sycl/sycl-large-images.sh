# Images large enough to be spilled to disk are embedded intact, on both a cache miss and a cache hit.
# Needs: sycl
use_sycl
for n in 1 2; do
  print_sycl_kernel "last$n" 'table[one * 59999]' "constexpr int table[] = {$(seq -s, "$n" $((n + 59999)))};" >$n.cpp
done
$ICPX -c 1.cpp 2.cpp
compile_host_main last1 last2
assert_link_statistics compiled=2 $LINK main.o 1.o 2.o -o cold
assert_link_statistics compiled=0 $LINK main.o 1.o 2.o -o warm
cmp cold warm
assert_stdout true jq '.files[0].images | map(.size > 200000) == [true, true]' <(offlink inspect --json warm)
assert_stdout "60000 60001" ./warm
