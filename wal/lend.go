package wal

import (
	"os"
	"reflect"

	tidwall "github.com/tidwall/wal"
)

// tidwall/wal keeps a copy of the segment that it is writing, and grows that by appending. So each
// byte of the log is copied and collected about five times, which is more than all the rest of an
// append costs, and it has no option for the buffer's size. A log that fills segments therefore
// lends it one buffer for them all, through a field that it does not export.

// tailBuffer returns where an appender keeps that copy, or nil if this version has no such field.
func tailBuffer(appender *tidwall.Log) *[]byte {
	segments := reflect.ValueOf(appender).Elem().FieldByName("segments")
	if segments.Kind() != reflect.Slice || segments.Len() == 0 {
		return nil
	}
	buffer := reflect.Indirect(segments.Index(segments.Len() - 1)).FieldByName("ebuf")
	if !buffer.CanAddr() || buffer.Type() != reflect.TypeFor[[]byte]() {
		return nil
	}
	return (*[]byte)(buffer.Addr().UnsafePointer())
}

// lendBuffer follows the start of a segment, once the appender has let go of the one before.
func (l *Log) lendBuffer() {
	buffer := tailBuffer(l.appender)
	if buffer == nil || len(*buffer) > 0 || l.segmentSize > defaultSegmentSize {
		return
	}
	if l.lent == nil {
		l.lent = make([]byte, 0, l.segmentSize+2*blockSize)
	}
	*buffer = l.lent
}

// segmentFile returns the file that an appender writes, or nil if this version has no such field.
func segmentFile(appender *tidwall.Log) *os.File {
	file := reflect.ValueOf(appender).Elem().FieldByName("sfile")
	if !file.IsValid() || file.Type() != reflect.TypeFor[*os.File]() {
		return nil
	}
	return (*os.File)(file.UnsafePointer())
}
