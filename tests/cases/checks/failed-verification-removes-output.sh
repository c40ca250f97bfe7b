# When post-link verification fails, both the new output and the output of the previous link are removed.
print_main_source >main.c
$CC $OMP -c main.c
$LINK_CC $OMP main.o -o p
assert_stdout 1 ./p
printf '#!/bin/bash\nld "$@" && %s --rename-section .offlink.directory=.other .offlink-*/p\n' $OBJCOPY >ld.bfd
chmod +x ld.bfd
assert_fails_with "p failed its check after the host link: its table is missing" $LINK_CC $OMP --ld-path="$PWD/ld.bfd" main.o -o p
[ ! -e p ]

# This linker wrapper adds hidden.o to the link and filters it from the trace output.
print_kernel_source hidden 2 >hidden.c
$CC $OMP -c hidden.c
printf '#!/bin/bash\nld "$@" hidden.o | grep -v hidden.o\n' >ld.bfd
chmod +x ld.bfd
assert_fails_with "which offlink did not link for the device" $LINK_CC $OMP --ld-path="$PWD/ld.bfd" main.o -o p
[ ! -e p ]
$LINK_CC $OMP main.o -o /dev/null
[ -c /dev/null ]
