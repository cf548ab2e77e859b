//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "weir-bench: the driver needs Linux; it can drive a broker on any system from there")
	os.Exit(1)
}
