# Names read from an input file are escaped in extracted file names, in terminal output and in HTML.
print_main_source >main.c
$CC $OMP -c main.c
llvm-offload-binary-22 -o evil "--image=file=main.o,triple=x86_64-linux,kind=openmp,arch=../../out"$'\e[31m'
mkdir -p deep/er
assert_stdout 'deep/er/evil-_.._out__31m.0.elf' offlink extract evil -o deep/er
assert_stdout 1 eval 'find deep -type f | wc -l'
offlink inspect evil >text
assert_file_contains '../../out\u{1b}[31m' text

use_gpu hip
echo 'template <class, int> __global__ void k(int &) {} template __global__ void k<int, 1>(int &);' >k.hip
$COMPILE -fPIC k.hip -o '<img src=x>&".o'
$LINK -shared '<img src=x>&".o' -o '<b>.so'
offlink explain '<b>.so' --html page.html >/dev/null
assert_file_contains 'void k&lt;int, 1&gt;(int&amp;)' page.html
assert_file_contains '&lt;img src=x&gt;&amp;&quot;.o' page.html
assert_file_excludes '<img\|<script\|<b>\.so\|http' page.html

# A closed pipe on standard output is not an error.
(trap '' PIPE && offlink completions bash 2>err | true && assert_stdout 0 echo "${PIPESTATUS[0]}")
assert_stdout "" cat err
