# The runtime prefers an exact processor to a generic one, so generic code completes the image of an exact one.
list_images() { "$KERNELS" list-kernels "$1" | paste -sd,; }
use_gpu hip 22 gfx942,gfx9-4-generic
compile_gpu_object library <<<'KERNEL theirs(int *p) { *p = 2; } void from_library() { theirs<<<1, 1>>>(nullptr); }'
use_gpu hip 22 gfx9-4-generic
$COMPILE source.hip -o generic-library.o
compile_gpu_object main <<<'void from_library(); KERNEL own(int *p) { *p = 1; } int main() { own<<<1, 1>>>(nullptr); from_library(); }'
$LINK main.o library.o -o p 2>err
assert_stdout "" cat err
assert_stdout "gfx9-4-generic own,gfx9-4-generic theirs,gfx942 own,gfx942 theirs" list_images p

# A generic image would lack the program's own kernel.
use_gpu hip 22 gfx942
$COMPILE source.hip -o main.o
$LINK main.o generic-library.o -o p
assert_stdout "gfx942 own,gfx942 theirs" list_images p
