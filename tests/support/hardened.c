/* Under a distribution's hardening options, this region refers to the stack protector and to checked C functions. */
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
  char copy[16] = "";
#pragma omp target map(copy)
  {
    char text[16];
    memset(text, 'a', count + 2);
    text[count + 2] = 0;
    memmove(text + 1, text, count + 3);
    strcpy(copy, text);
    printf("%d %s\n", count + 41, text);
    memcpy(copy, "b", count);
  }
  puts(copy);
}
