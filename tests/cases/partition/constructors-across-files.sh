# Device constructors from several files run once each, in host order, when the kernels are partitioned.
echo 'extern int trail; int step(int); inline int once = step(3);' | print_declare_target >shared.h
{
  echo 'int trail = 0; __attribute__((noinline, weak)) int step(int n) { return trail = trail * 10 + n; }
  int first = step(1);' | print_declare_target
  print_kernel_source a once
} >a.cpp
{
  echo 'int second = step(2);' | print_declare_target
  print_kernel_source b trail
  print_main_source a b
} >main.cpp
$CXX $OMP_LTO -include shared.h -c *.cpp
$LINK_CXX $OMP_LTO a.o main.o -o p
assert_stdout "1 3 312" ./p
