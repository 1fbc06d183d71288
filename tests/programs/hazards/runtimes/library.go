// A library that finds an alternate stack by a raw system call, and handles faults on it.
package main

import "C"

import "time"

//export fault_and_recover
func fault_and_recover() (recovered C.int) {
	for start := time.Now(); time.Since(start) < 30*time.Millisecond; {
	}
	defer func() {
		if recover() != nil {
			recovered = 1
		}
	}()
	var nowhere *C.int
	return *nowhere
}

func main() {}
