package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/weirmq/weir/cmd/weir/internal/textfile"
)

const maxFileSize = 4 << 20

// document is the text of a configuration file, in UTF-8 with LF line ends.
type document struct {
	name string // as shown in messages
	text []byte
}

func (d document) line(offset int) int { return 1 + bytes.Count(d.text[:offset], []byte("\n")) }

func (d document) place(line int) string { return fmt.Sprintf("%s:%d", d.name, line) }

func (d document) placeOf(offset int) string { return d.place(d.line(offset)) }

func readDocument(path string) (document, error) {
	d := document{name: quoteIfOdd(path)}
	text, err := readAtMost(path, maxFileSize+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case err != nil:
		return d, &Error{place: d.name, cause: "cannot read the configuration file: " + err.Error()}
	case len(text) > maxFileSize:
		return d, &Error{place: d.name, cause: fmt.Sprintf("a configuration file may have at most %d MiB", maxFileSize>>20)}
	}
	d.text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	for i, line := range bytes.Split(d.text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return d, &Error{place: d.place(i + 1), cause: "this line is not valid UTF-8 text: save the file as UTF-8"}
		}
	}
	return d, nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(textfile.NewReader(file), limit))
}

// loadFile reports the first mistake in the file, whether of syntax or of meaning.
func (l *loader) loadFile(path string) error {
	d, err := readDocument(path)
	if err != nil {
		return err
	}
	syntaxErr := checkSyntax(d.text)
	var badLine, badColumn int
	if located, ok := errors.AsType[*toml.DecodeError](syntaxErr); ok {
		badLine, badColumn = located.Position()
	}

	table := l.root
	var parser unstable.Parser
	for parser.Reset(d.text); parser.NextExpression(); {
		node := parser.Expression()
		names, offset := readKey(node)
		if syntaxErr != nil && d.line(offset) >= badLine {
			break
		}
		if node.Kind == unstable.KeyValue {
			err = l.assignPair(table, readPair(node, d.placeOf))
		} else {
			table, err = l.openTable(names, node.Kind == unstable.ArrayTable, d.placeOf(offset))
		}
		if err != nil {
			return err
		}
	}
	if syntaxErr != nil {
		if l.mayHoldSecret(d, badLine, table) {
			return &Error{place: d.place(badLine), cause: secretSyntax}
		}
		return d.explainSyntax(syntaxErr, badLine, badColumn, table.key)
	}
	return nil
}

// openTable acts on a [header] or [[header]], and returns its table.
func (l *loader) openTable(names []string, isArray bool, place string) (target, error) {
	outer, names := l.lastElement(l.root, names)
	t, err := l.find(outer, names, place)
	if err != nil {
		return t, err
	}
	switch kind := t.kind(); {
	case kind == kindTable && isArray:
		return t, &Error{place, t.key, "is a single table: write [" + plainKey(t.key) + "]"}
	case kind == kindTables && !isArray:
		return t, &Error{place, t.key, "is an array of tables: write [[" + plainKey(t.key) + "]]"}
	case kind == kindTables:
		if _, seen := l.origins[t.key]; !seen {
			l.origins[t.key] = origin{place: place}
		}
		t = t.extend()
		l.origins[t.key] = origin{place: place}
	case kind == kindMap && !isArray:
	case kind != kindTable:
		return t, &Error{place, t.key, "is a setting, not a table: write " + lastName(t.key) + " = ..."}
	}
	return t, nil
}

// lastElement takes a header such as [[bridge.forward]] to the latest table of the
// array that it lies within, and returns that and the rest of the names.
func (l *loader) lastElement(table target, names []string) (target, []string) {
	for n := 1; n < len(names); n++ {
		if t, err := l.find(table, names[:n], ""); err == nil && t.kind() == kindTables && t.value.Len() > 0 {
			return l.lastElement(t.element(t.value.Len()-1), names[n:])
		}
	}
	return table, names
}

var (
	// assignment matches a line with a plain key, and takes what follows the
	// equals sign up to any comment.
	assignment = regexp.MustCompile(`^\s*([\w.-]+)\s*=\s*(.*?)(?:\s+#.*)?\s*$`)
	bareWord   = regexp.MustCompile(`^[\w./][\w./: -]*$`)
)

// explainSyntax adds the key on the bad line to the parser's complaint, and
// knows the commonest mistakes: a size, duration or word without quotes, and a
// pasted no-break space or curly quote, of which the parser names one byte.
func (d document) explainSyntax(err error, line, column int, table string) error {
	e := &Error{place: d.name, cause: "invalid TOML: " + quoteIfOdd(strings.TrimPrefix(err.Error(), "toml: "))}
	lines := strings.Split(string(d.text), "\n")
	if line < 1 || line > len(lines) {
		return e
	}
	e.place = d.place(line)
	rest := lines[line-1][min(max(column-1, 0), len(lines[line-1])):]
	if r, size := utf8.DecodeRuneInString(rest); size > 1 {
		e.cause = fmt.Sprintf("invalid TOML: unexpected character %#U: retype it as a plain space, quote or letter", r)
	}
	if match := assignment.FindStringSubmatch(lines[line-1]); match != nil {
		e.key = joinKey(table, clip(match[1]))
		if _, valid := parseValue(match[2], ""); !valid && bareWord.MatchString(match[2]) {
			e.cause = fmt.Sprintf("invalid TOML: %s is not a number, true or false; any other value needs quotes: %s",
				clip(match[2]), quote(match[2]))
		}
	}
	return e
}
