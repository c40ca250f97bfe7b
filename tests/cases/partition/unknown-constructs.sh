# An IR construct that the partitioner does not recognize keeps its file in one codegen unit, or forces whole-program
# LTO. `offlink explain` names the construct, and other files are still partitioned.
{
  print_kernel_source a 11
  print_kernel_source b 22 | tail -n +2
} >plain.c
print_main_source a b >main.c
$CC $OMP_LTO -c main.c plain.c

# link_edited_ir SED_SCRIPT: applies SED_SCRIPT to the device IR of plain.c, then links and runs the program.
link_edited_ir() {
  $CC $OMP_LTO --offload-device-only -S -emit-llvm plain.c -o - | sed "$1" | llvm-as-22 -o edited.bc
  llvm-offload-binary-22 --image=file=edited.bc,triple=x86_64-unknown-linux-gnu,arch=generic,kind=openmp -o edited.bin
  $OBJCOPY --update-section .llvm.offloading=edited.bin plain.o edited.o
  OFFLINK_STATS=1 $LINK_CC $OMP_LTO main.o edited.o -o p 2>statistics
  assert_stdout "1 11 22" ./p
  offlink explain p >explanation
  cp "$(offlink extract p -o "$(mktemp -d)")" image
}

link_edited_ir ''
assert_file_contains " units=3 " statistics
link_edited_ir '$a!vendor.table = !{!0}'
assert_file_contains "edited.o: contains named metadata \`vendor.table\`" explanation
assert_file_contains " units=2 " statistics
link_edited_ir '/^target triple/a module asm ".globl from_assembly; from_assembly: ret"'
assert_file_contains "contains module-level assembly" explanation
assert_stdout 1 grep -c from_assembly <(nm image)
link_edited_ir '$a@hook = global i32 1, section "hooks"'
assert_file_contains "\`hook\` is in section \`hooks\`" explanation
assert_file_contains " units=2 " statistics
link_edited_ir 's/^!llvm.module.flags = !{/&!900, /; $a!900 = !{i32 1, !"vendor-abi", i32 2}'
assert_file_contains "unsupported module flag \`vendor-abi\`" explanation
assert_file_contains " units=0 " statistics
link_edited_ir '$a@llvm.vendor = global i32 1, section "llvm.metadata"'
assert_file_contains "\`llvm.vendor\` is an unsupported special variable" explanation

# Two files each add an element to the `weights` section, and a third iterates over it.
for n in 1 2; do
  echo "__attribute__((used, retain, section(\"weights\"))) static const int weight = $n;" | print_declare_target >weight$n.c
done
{
  echo 'extern const int __start_weights[], __stop_weights[];
static int sum(void) { int s = 0; for (const int *p = __start_weights; p != __stop_weights; p++) s += *p; return s; }' | print_declare_target
  print_kernel_source a 'sum()'
  print_kernel_source b 22 | tail -n +2
} | sed 's/^extern const int/extern __attribute__((visibility("hidden"))) const int/' >walk.c
$CC $OMP_LTO -c weight?.c walk.c
$LINK_CC $OMP_LTO main.o walk.o weight?.o -o p
assert_stdout "1 3 22" ./p
