// Go preempts a busy goroutine with SIGURG, and runs its handlers on small alternate stacks.
package main

/*
#include <time.h>

__attribute__((noinline)) void work_in_c(void) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 100000; i++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000L + now.tv_nsec - start.tv_nsec < 50000000);
}
*/
import "C"

import (
	"fmt"
	"os/exec"
	"runtime"
	"time"
)

func spinForEver() {
	for {
	}
}

func recoverFromFault() {
	defer func() { fmt.Println(recover()) }()
	var nowhere *int
	*nowhere = 1
}

func main() {
	// With one processor, main runs again only if the spinner is preempted.
	runtime.GOMAXPROCS(1)
	C.work_in_c()
	recoverFromFault()
	fmt.Println(exec.Command("sh", "-c", "exit 3").Run())
	go spinForEver()
	for round := 0; round < 2; round++ {
		time.Sleep(time.Millisecond)
		runtime.GC()
	}
	fmt.Println("done")
}
