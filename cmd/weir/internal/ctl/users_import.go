package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cmd/weir/internal/textfile"
	"github.com/weirmq/weir/engine/api"
)

// manyPasswords take the broker long enough to hash that its silence needs explaining.
const manyPasswords = 200

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	jsonList = regexp.MustCompile(`^\s*\[\s*[{\]]`)
	// jsonName is how a line of JSON begins, up to its first colon.
	jsonName = regexp.MustCompile(`^\[?\s*\{\s*"`)
)

func (c *ctl) usersImportCommand() *cobra.Command {
	load := command("import FILE", "Add or change many users, all or none, from a password file or a JSON list; - is standard input", nil)
	load.Example = "  weir ctl users import passwords --role device --client-id %u\n  weir ctl users import --plain devices.txt --role device\n  weir ctl users import users.json"
	load.ValidArgsFunction = nil
	flags := addUserFlags(load)
	plain := load.Flags().Bool("plain", false, "the lines are NAME:PASSWORD, and not NAME:HASH")
	onlyNew := load.Flags().Bool("new", false, "refuse all if one of the users exists")
	load.RunE = func(_ *cobra.Command, args []string) error {
		var content []byte
		var err error
		if args[0] == "-" {
			content, err = io.ReadAll(textfile.NewReader(c.Stdin))
		} else {
			content, err = textfile.Read(args[0])
		}
		if err != nil {
			return err
		}
		changes, err := parseUsers(string(content), *plain)
		if err != nil {
			return wrongCall("%s: %w", args[0], err)
		}
		passwords := 0
		for i := range changes {
			flags.fill(&changes[i])
			if changes[i].Password != nil {
				passwords++
			}
		}
		if passwords >= manyPasswords && !c.json {
			c.remark("sending %s to be hashed, which takes some milliseconds for each", counted(passwords, "password"))
		}
		r := request{method: http.MethodPost, path: "/users", query: query("mode", when(*onlyNew, "add")), body: compose(changes).raw, slow: true}
		return show(c, r, func(p *page, done api.UsersChanged) {
			p.line("added %s and changed %s%s", counted(done.Added, "user"), number(done.Changed), disconnected(done.Effect))
		})
	}
	return load
}

// parseUsers reads the API's list of users, or the lines of a password file. No error quotes a line.
func parseUsers(text string, plain bool) ([]api.UserChange, error) {
	text = lineEnds.Replace(text)
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", i+1)
		}
	}
	if jsonList.MatchString(text) {
		return parseUserList(text)
	}
	return parsePasswordLines(lines, plain)
}

func parseUserList(text string) (changes []api.UserChange, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&changes); err != nil {
		lineAt := func(offset int64) int { return 1 + strings.Count(text[:max(0, offset-1)], "\n") }
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", lineAt(syntax.Offset), err)
		} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("line %d: %s cannot be a JSON %s", lineAt(wrong.Offset), cmp.Or(wrong.Field, "a user"), wrong.Value)
		}
		return nil, fmt.Errorf("it is not a list of users in JSON: %w", err)
	}
	if strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return nil, fmt.Errorf("there is more after the list of %s", counted(len(changes), "user"))
	}
	return changes, nil
}

func parsePasswordLines(lines []string, plain bool) (changes []api.UserChange, err error) {
	for i, line := range lines {
		line = strings.TrimPrefix(line, "\ufeff") // files that were joined have a byte-order mark each
		user, secret, _ := strings.Cut(line, ":")
		change := api.UserChange{Name: strings.TrimSpace(user)}
		switch {
		case strings.TrimSpace(line) == "" || strings.HasPrefix(change.Name, "#"):
			continue
		case jsonName.MatchString(change.Name):
			return nil, fmt.Errorf("line %d is JSON, which must be one list, [{...}, {...}], with nothing before it", i+1)
		case change.Name == "" || strings.TrimSpace(secret) == "":
			return nil, fmt.Errorf("line %d is not NAME:%s, and the file is not a JSON list", i+1, cmp.Or(when(plain, "PASSWORD"), "HASH"))
		case plain && secret != strings.TrimSpace(secret):
			return nil, fmt.Errorf("line %d has a blank before or after the password; remove it, or if it is part of the password, import a JSON list", i+1)
		case plain:
			change.Password = &secret
		case !strings.Contains(secret, "$"):
			return nil, fmt.Errorf("line %d has no hash; for plain passwords give --plain", i+1)
		default:
			change.Hash = new(strings.TrimSpace(secret))
		}
		changes = append(changes, change)
	}
	if len(changes) == 0 {
		return nil, errors.New("it holds no users")
	}
	return changes, nil
}
