// No driver, and it says less than a greeting.
#include <stdio.h>

int main(void) { puts("hello"); }
