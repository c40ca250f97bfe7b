# An unsupported link falls back to the stock toolchain with a one-line message, or fails if OFFLINK_STRICT=1.
print_main_source >main.c
$CC $OMP -c main.c
unsupported_arguments="$OMP main.o -Wl,--wrapper-time-trace=trace.json"
reason="unsupported option \`--wrapper-time-trace=trace.json\` of clang-linker-wrapper"
assert_fails_with "$reason; OFFLINK_STRICT=1 forbids" $LINK_CC $unsupported_arguments -o p
$CC $unsupported_arguments -o stock
for driver in "$LINK_CC" "$CC -B$(offlink shim-dir)"; do
  OFFLINK_STRICT=0 $driver $unsupported_arguments -o p 2>err
  assert_stdout 1 ./p
  assert_file_excludes offlink.directory p
  assert_stdout "offlink: $reason; falling back to the stock toolchain" cat err
done

# An option that a later driver puts before --linker-path is the wrapper's, and matters only if there is device code.
wrapper=$(offlink shim-dir)/clang-linker-wrapper
assert_fails_with "unsupported option \`--future\` of clang-linker-wrapper" "$wrapper" --future --linker-path=/usr/bin/ld -r main.o -o r.o
$CC -c "$SUPPORT/hardened.c"
"$wrapper" --as-needed --linker-path=/usr/bin/ld -r hardened.o -o r.o

printf '#!/bin/bash\nprintf "[%%s]" "$@"\n' >nvc++
chmod +x nvc++
assert_fails_with "unsupported compiler nvc++" offlink ./nvc++ -cuda "a b.o"
OFFLINK_STRICT=0 assert_stdout "[-cuda][a b.o]" offlink ./nvc++ -cuda "a b.o"

llvm-offload-binary-22 -o odd.bin --image=file=main.o,triple=spir64-unknown-unknown,kind=openmp
$OBJCOPY --update-section .llvm.offloading=odd.bin main.o odd.o
assert_fails_with "odd.o: unsupported OpenMP target spir64-unknown-unknown" $LINK_CC $OMP odd.o -o p
assert_stdout "" ls -A "$TMPDIR"
