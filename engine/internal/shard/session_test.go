package shard

import (
	"testing"
	"unsafe"
)

// The allocator rounds a size up, so one more word would cost every session 32 bytes.
func TestSessionFitsItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(Session{}); size > 384 {
		t.Errorf("a session takes %d bytes, want at most 384", size)
	}
}
