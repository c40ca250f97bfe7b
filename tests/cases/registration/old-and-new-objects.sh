# A library built with clang 19 links into a clang 22 program and runs, including its `target update`.
print_main_source a b >main.c
{
  echo 'int level = 11;' | print_declare_target
  print_kernel_source a level
  cat <<'EOF'
int b(void) {
  level = 12;
#pragma omp target update to(level)
  return a();
}
EOF
} >old.c
for lto_flag in "" -foffload-lto; do
  $CC $OMP $lto_flag -c main.c
  clang-19 $OMP $lto_flag -c old.c
  $AR rc libold.a old.o
  $LINK_CC $OMP $lto_flag main.o libold.a -o p
  assert_stdout "1 11 12" ./p
done
