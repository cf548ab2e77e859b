package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"unicode/utf8"

	"github.com/weirmq/weir/engine/internal/base/charset"
)

// readJSON decodes a body of at most limit bytes, which must be one JSON value with
// no unknown field. what names the value in errors, as in "message".
func readJSON[T any](r *request, what string, limit int64) (value T, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, limit))
	if err != nil {
		return value, badRequest("the body cannot be read: %w", err)
	}
	if callerOf(r.Request).Revoked() { // while the body was on its way
		return value, r.whyEnded()
	}
	text, err := bodyText(body)
	if err != nil {
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, badRequest("the body is not a %s in JSON: %w", what, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return value, badRequest("the body has more than one %s", what)
	}
	return value, nil
}

// bodyText returns a body as UTF-8. It refuses all that decoding would silently turn
// into U+FFFD.
func bodyText(body []byte) ([]byte, error) {
	const remedy = "send JSON as UTF-8, and a payload that is not text as base64"
	text, err := charset.Decode(body)
	if err != nil {
		return nil, badRequest("the body cannot be decoded: %w", err)
	}
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return nil, badRequest("the body is not UTF-8 text: it has the byte 0x%02X at offset %d; %s", text[offset], offset, remedy)
		}
		offset += size
	}
	if !utf8.Valid(body) && bytes.ContainsRune(text, utf8.RuneError) {
		return nil, badRequest("the body is UTF-16 with a broken character; %s", remedy)
	}
	if escape := loneSurrogate(text); escape != nil {
		return nil, badRequest("the body has %s, which is half of a surrogate pair and no character; %s", escape, remedy)
	}
	return text, nil
}

// surrogateEscape matches an escaped backslash, a surrogate pair, or as its group a
// surrogate that is in no pair.
var surrogateEscape = regexp.MustCompile(`\\(?:\\|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(u(?i:d[89a-f][0-9a-f]{2})))`)

// loneSurrogate returns the first escape in JSON that stands for half a character.
func loneSurrogate(text []byte) []byte {
	for {
		match := surrogateEscape.FindSubmatchIndex(text)
		if match == nil {
			return nil
		}
		if match[2] >= 0 {
			return text[match[0]:match[1]]
		}
		text = text[match[1]:]
	}
}
