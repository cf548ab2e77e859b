package cli

import (
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// printableJSON escapes what JSON may leave raw and a terminal would act on: DEL,
// the C1 controls and the marks that turn text around. The values stay the same.
// Each write is whole lines of JSON.
type printableJSON struct{ out io.Writer }

func (p printableJSON) Write(lines []byte) (int, error) {
	escaped := make([]byte, 0, len(lines))
	for _, r := range string(lines) {
		if r == '\n' || strconv.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	if _, err := p.out.Write(escaped); err != nil {
		return 0, err
	}
	return len(lines), nil
}
