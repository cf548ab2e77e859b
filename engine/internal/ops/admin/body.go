package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/weirmq/weir/engine/internal/base/charset"
)

// readJSON decodes a body of at most limit bytes, which must be one JSON value with
// no unknown field. what names the value in errors, as in "message".
func readJSON[T any](r *request, what string, limit int64) (value T, err error) {
	err = r.readBody(what, limit, func(decoder *json.Decoder) error { return decode(decoder, &value) })
	return value, err
}

// readList is readJSON for a list, whose errors say which item is wrong, counting from 1.
func readList[T any](r *request, item string, limit int64) (list []T, err error) {
	err = r.readBody("list of "+item+"s", limit, func(decoder *json.Decoder) error {
		if opening, err := decoder.Token(); err != nil || opening != json.Delim('[') {
			return cmp.Or(err, errors.New("it does not begin with ["))
		}
		for decoder.More() {
			var value T
			if err := decode(decoder, &value); err != nil {
				return fmt.Errorf("%s %d: %w", item, len(list)+1, err)
			}
			list = append(list, value)
		}
		if _, err := decoder.Token(); err != nil {
			return errors.New("it does not end with ]")
		}
		return nil
	})
	return list, err
}

func (r *request) readBody(what string, limit int64, read func(*json.Decoder) error) error {
	body, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, limit))
	if err != nil {
		return badRequest("the body cannot be read: %w", err)
	}
	if callerOf(r.Request).Revoked() { // while the body was on its way
		return r.whyEnded()
	}
	text, err := bodyText(body)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if len(bytes.TrimSpace(text)) == 0 {
		return badRequest("the body is empty, and not a %s in JSON", what)
	}
	if err := read(decoder); err != nil {
		return badRequest("the body is not a %s in JSON: %w", what, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("the body has more than one %s", what)
	}
	return nil
}

// decode reads a value that is not null and has no unknown field. Its errors speak of JSON's types, not of Go's.
func decode[T any](decoder *json.Decoder, value *T) error {
	decoder.DisallowUnknownFields()
	target := value
	err := decoder.Decode(&target)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := cmp.Or(strings.TrimPrefix(wrong.Field, "Publication."), "it") // a request embeds that
		return fmt.Errorf("%s has a JSON %.40s where %s belongs", field, wrong.Value, jsonType(wrong.Type))
	}
	if err == nil && target == nil {
		return errors.New("it is null")
	}
	return err
}

func jsonType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String, t == reflect.TypeFor[[]byte]():
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.Struct, kind == reflect.Map:
		return "an object"
	}
	return "a small whole number"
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
