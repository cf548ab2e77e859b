package saved

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// ErrMalformed is the Cause for a value that does not decode.
var ErrMalformed = errors.New("it is malformed")

// ValueError reports a value of a checkpoint that cannot be used.
type ValueError struct {
	Table checkpoint.Table
	// Key is the number of a session, a stream or a message.
	Key   uint64
	Cause error
}

func (e *ValueError) Error() string {
	return fmt.Sprintf("value %d among the checkpoint's %v is damaged: %v", e.Key, e.Table, e.Cause)
}

// LoadTable calls decode for each value of a table, with its bytes as the rest of in. It tells damaged of each
// *ValueError and *checkpoint.DamageError, and goes on unless that returns an error.
func LoadTable(r checkpoint.Reader, table checkpoint.Table, in *record.Decoder, decode func(key uint64) error, damaged func(error) error) (failure error) {
	allIntact := true
	r.Scan(table, checkpoint.Key{}, func(key checkpoint.Key, value []byte, intact bool) bool {
		in.Rest, in.Failed, allIntact = value, false, allIntact && intact
		err := errors.New("its checksum does not match")
		if intact {
			err = decode(key.Major)
		}
		if err == nil && !in.Done() {
			err = ErrMalformed
		}
		if errors.Is(err, record.ErrNewerFormat) {
			failure = err
		} else if err != nil {
			failure = damaged(&ValueError{table, key.Major, err})
		}
		return failure == nil
	})
	if failure != nil || !allIntact {
		return failure
	}
	if err := checkpoint.Check(r, table); err != nil {
		return damaged(err)
	}
	return nil
}
