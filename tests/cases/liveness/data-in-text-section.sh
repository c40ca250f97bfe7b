# An operand whose bytes encode a call does not retain a dead kernel. Data between instructions retains every kernel.
print_source() {
  cat <<EOF
KERNEL dead(int *p) { *p = 1; }
__attribute__((noinline)) static void launch() { dead<<<1, 1>>>(nullptr); }
void never() { launch(); }
int main() {
#ifndef __HIP_DEVICE_COMPILE__
  asm volatile("$1" :: "i"(launch) : "rax");
#endif
}
EOF
}
use_gpu hip
# A `movabs` instruction whose immediate operand encodes a call to `launch`.
print_source '.byte 0x48, 0xb8, 0xe8; .long %c0 - . - 4; .byte 0, 0, 0' | compile_gpu_object k
assert_link_statistics dead=1 $LINK k.o -o p
# A real call, preceded by a data byte that the jump skips.
print_source 'jmp 1f; .byte 0xb8; 1: call %c0' | compile_gpu_object k
assert_link_statistics dead=0 $LINK k.o -o p
assert_file_contains "launch dead" <(./p)
