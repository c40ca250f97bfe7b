// 200 kB of PTX that ptxas removes. With it, a small kernel is worth a group of its own.
#define REPEAT_4(text) text text text text
#define REPEAT_64(text) REPEAT_4(REPEAT_4(REPEAT_4(text)))
#define PADDING asm volatile(REPEAT_64(REPEAT_64("{ .reg .b32 unused_value; mov.b32 unused_value, 0; }\n")))
