package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weir/engine/api"
)

// visible reports whether a terminal shows a character, and does nothing else with it.
func visible(r rune) bool {
	const brailleBlank = 0x2800
	return strconv.IsPrint(r) && r != brailleBlank && (r < utf8.RuneSelf || !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector))
}

// Escape writes whatever in a text is not visible as Go's escapes.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r != utf8.RuneError && visible(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// escapeJSON returns valid JSON on one line, with the same meaning and nothing
// invisible. Once it is compact, such characters can only be within strings.
func escapeJSON(raw []byte) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, raw) // it has been parsed
	return string(api.AppendEscaped(nil, compact.String(), visible))
}

// name shows a client id, user or topic: bare if that leaves no doubt, or else quoted.
func name(text string) string {
	if text == "" || text == none || strings.ContainsAny(text, ` "\`) || Escape(text) != text {
		return Escape(strconv.Quote(text))
	}
	return text
}

// none fills a cell that has no value.
const none = "-"

func nameOrNone(text string) string {
	if text == "" {
		return none
	}
	return name(text)
}

// width is the number of columns that a terminal gives to visible text.
func width(text string) (columns int) {
	for _, r := range text {
		switch {
		case r < utf8.RuneSelf, r >= 0xFF61 && r <= 0xFFDC: // the latter are the half-width forms
			columns++
		case unicode.In(r, unicode.Mn, unicode.Me):
		case unicode.In(r, unicode.Han, unicode.Hangul), r >= 0x3000 && r <= 0x33FF, r >= 0xFF01 && r <= 0xFF60, r >= 0x1F300 && r <= 0x1FAFF:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// integer is any of the types in which the API gives a count or a size.
type integer interface {
	int | int64 | uint8 | uint16 | uint32 | uint64
}

func size[N int | int64 | uint64](n N) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	amount, unit := float64(n)/1024, 0
	for ; amount >= 1023.95; unit++ {
		amount /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", amount, "KMGTPE"[unit])
}

// number groups the digits of a count.
func number[N integer](n N) string {
	text := fmt.Sprint(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func counted[N integer](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// span writes a duration in its two largest units, as the flags take it.
func span(d time.Duration) string {
	seconds := int64(max(0, d) / time.Second)
	pair := func(large int64, largeUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprint(large, largeUnit)
		}
		return fmt.Sprint(large, largeUnit, small, smallUnit)
	}
	switch {
	case seconds < 60:
		return fmt.Sprint(seconds, "s")
	case seconds < 3600:
		return pair(seconds/60, "m", seconds%60, "s")
	case seconds < 86400:
		return pair(seconds/3600, "h", seconds/60%60, "m")
	}
	return pair(seconds/86400, "d", seconds/3600%24, "h")
}

// when returns text if a condition holds.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// join lists the parts that are not empty.
func join(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, ", ")
}

// textOf returns "" for a payload that is not text.
func textOf(p api.Payload) string {
	if p.Text == nil {
		return ""
	}
	return *p.Text
}

// hidden stands for a payload that the token may not see.
const hidden = "(hidden)"

// preview shows about so many columns of a payload: text as it is, and other bytes in hex.
func preview(p api.Payload, columns int) string {
	if p.Hidden {
		return hidden
	}
	if len(p.Base64) > 0 {
		shown := p.Base64[:min(len(p.Base64), columns/3)]
		return fmt.Sprintf("(hex) % x", shown) + when(p.Truncated || len(shown) < len(p.Base64), "...")
	}
	var out strings.Builder
	for _, r := range textOf(p) {
		shown := Escape(string(r))
		columns -= width(shown)
		if columns < 0 {
			return out.String() + "..."
		}
		out.WriteString(shown)
	}
	return out.String() + when(p.Truncated, "...")
}
