# Six concurrent links that share an empty cache all produce correct programs.
print_kernel_source value 7 >value.c
print_main_source value >main.c
$CC $OMP_LTO -c main.c value.c
for i in 1 2 3 4 5 6; do
  $LINK_CC $OMP_LTO main.o value.o -o p$i &
done
wait
for i in 1 2 3 4 5 6; do
  assert_stdout "1 7" ./p$i
done
