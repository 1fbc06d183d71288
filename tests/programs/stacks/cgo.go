// Spends its time in C, which Go runs on another stack than the goroutine's.
package main

/*
#include <time.h>

__attribute__((noinline)) static void in_c(void) {
    clock_t end = clock() + CLOCKS_PER_SEC / 4;
    while (clock() < end) {
        for (volatile int count = 0; count < 200000; count++) {
        }
    }
}
*/
import "C"

//go:noinline
func callC() {
	C.in_c()
}

func main() {
	callC()
}
