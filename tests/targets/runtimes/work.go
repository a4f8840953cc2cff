// usage: work keep|churn|native
package main

/*
#include <stdlib.h>
#include <string.h>

static void* volatile g_last;

__attribute__((noinline)) static void lose_block(void) {
  g_last = memset(malloc(2000), 1, 2000);
  g_last = NULL;
}
*/
import "C"

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unsafe"
)

var kept [][]byte
var recent [10][]byte
var text = strings.Repeat("x", 1000)

//go:noinline
func label() {
	C.CString(text) // never freed
}

//go:noinline
func borrow() {
	C.free(unsafe.Pointer(C.CString(text)))
}

// Its frames make the runtime move the goroutine's stack.
//
//go:noinline
func descend(depth int) byte {
	var room [200]byte
	if depth == 0 {
		C.lose_block() // calls C
		return 0
	}
	room[depth] = descend(depth - 1)
	return room[depth/2]
}

func step(mode string) {
	for index := range recent {
		recent[index] = []byte(text)
		if mode == "keep" {
			kept = append(kept, recent[index])
		}
	}
	borrow()
	if mode == "native" {
		label() // from step
		done := make(chan byte)
		go func() { done <- descend(20) }()
		<-done
	}
}

func main() {
	fmt.Println("ready")
	for {
		step(os.Args[1])
		time.Sleep(time.Millisecond)
	}
}
