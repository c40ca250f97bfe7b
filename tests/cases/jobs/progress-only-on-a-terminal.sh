# A slow link displays progress if standard error is a terminal, and not if it is redirected.
echo 'KERNEL k() {} int main() { k<<<1, 1>>>(); }' >k.hip
use_gpu hip
$COMPILE k.hip
replace_tool ld.lld 'sleep 1.6; exec /usr/lib/llvm-22/bin/ld.lld "$@"'
slow_link_command=${LINK/clang++-22/toolchain/bin/clang}
TERM=xterm script -qec "stty cols 80 rows 24; $slow_link_command k.o -o p" terminal >/dev/null
assert_file_contains "offlink: linking device code" terminal
clear_cache
$slow_link_command k.o -o p 2>err
assert_stdout "" cat err
