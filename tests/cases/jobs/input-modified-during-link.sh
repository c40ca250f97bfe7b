# Modifying an input or a compiler during a link fails the link, and leaves no invalid cache entry.
use_gpu hip
for value in 1 2; do
  for n in 1 2; do
    echo "KERNEL k$n(int *p) { *p = $n * $value; }"
  done | compile_gpu_object $value
done
replace_tool ld.lld 'if mv pending-hook running-hook 2>/dev/null; then . ./running-hook; fi; exec /usr/lib/llvm-22/bin/ld.lld "$@"'
link_command="${LINK/clang++-22/toolchain/bin/clang} -shared k.o -o libk.so"
export OFFLINK_LIBLLVM=0 OFFLINK_JOBS=1
for value in 1 2; do
  cp $value.o k.o
  $link_command
  mv libk.so $value.so
done

for modification in 'cat 2.o >k.o' 'cp 2.o new && mv new k.o' ': >k.o'; do
  clear_cache
  cp 1.o k.o
  echo "$modification" >pending-hook
  assert_fails_with 'k.o changed during the link' $link_command
  [ ! -e libk.so ]
  assert_stdout "" ls -A "$TMPDIR"
  for value in 2 1; do
    cp $value.o k.o
    $link_command
    cmp libk.so $value.so
  done
done

clear_cache
echo 'sed "s/exec/: upgraded; exec/" toolchain/bin/ld.lld >new; chmod +x new; mv new toolchain/bin/ld.lld' >pending-hook
cp toolchain/bin/ld.lld original
assert_fails_with 'ld.lld changed during the link' $link_command
assert_link_statistics compiled=2 $link_command
cat original >toolchain/bin/ld.lld
assert_link_statistics compiled=2 $link_command
