/* COSTLY is a statement that adds 32,000 bytes to a function's IR, which is how offlink estimates its cost. It is a
   comment in assembly, so it takes no time to compile. */
#pragma once
#define TIMES_10(text) text text text text text text text text text text
#define COSTLY asm volatile("/*" TIMES_10(TIMES_10(TIMES_10("00000000000000000000000000000000"))) "*/");
