# An OFFLINK_JOBS value far above the core count does not create excess threads, and a closed standard error does not
# fail the link.
print_main_source >main.c
$CC $OMP_LTO -c main.c
OFFLINK_JOBS=100000 strace -f -c -e trace=clone,clone3 -o calls $LINK_CC $OMP_LTO main.o -o p
assert_stdout 1 ./p
[ "$(awk '$NF == "total" { print $4 }' calls)" -lt $((2 * $(nproc) + 50)) ] || fail_test "too many threads: $(cat calls)"

rm p
exec 7> >(exit 0)
wait $!
OFFLINK_STATS=1 $LINK_CC $OMP_LTO main.o -v -o p 2>&7
assert_stdout 1 ./p
$LINK_CC $OMP_LTO main.o -v -o p 2>&-
assert_stdout 1 ./p
