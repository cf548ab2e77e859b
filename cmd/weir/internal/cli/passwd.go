package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weirmq/weir/cmd/weir/internal/textfile"
	"github.com/weirmq/weir/engine"
)

// maxPassword is the most that a CONNECT can carry.
const maxPassword = 65535

var hashSchemes = []string{"pbkdf2", "bcrypt", "argon2id", "scram-sha-256"}

func passwdCommand(p Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "passwd FILE USER",
		Short: "Add, change or delete a user in a password file",
		Long: "Add, change or delete a user in a password file. The password is asked for on a terminal,\n" +
			"and is otherwise the first line of standard input. A running broker reads the file again within seconds.",
	}
	remove := command.Flags().BoolP("delete", "D", false, "delete the user")
	scheme := command.Flags().String("hash", hashSchemes[0], "the `SCHEME`: "+strings.Join(hashSchemes, ", "))
	command.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > 2: // not quoted: it is most likely the password
			return errors.New("the password is not an argument, where others could see it; type it when asked, or pipe it in")
		case len(args) < 2:
			return errors.New("a file and a user are needed")
		case !slices.Contains(hashSchemes, *scheme):
			return fmt.Errorf("--hash: %q is not one of %s", *scheme, strings.Join(hashSchemes, ", "))
		}
		return nil
	}
	command.RunE = func(_ *cobra.Command, args []string) error {
		done, err := editPassword(p, args[0], args[1], *scheme, *remove)
		if err == nil {
			_, err = fmt.Fprintf(p.Stdout, "%s user %q\n", done, args[1])
		}
		return err
	}
	return command
}

func editPassword(p Process, file, user, scheme string, remove bool) (done string, err error) {
	if remove {
		return "deleted", engine.DeletePassword(file, user)
	}
	password, err := readPassword(p)
	if err != nil {
		return "", err
	}
	_, before := os.Stat(file)
	added, err := engine.SetPassword(file, user, password, scheme)
	if err == nil && errors.Is(before, fs.ErrNotExist) && os.Geteuid() != imageUser {
		if err := shareWithImage(file); err != nil {
			p.complain(fmt.Sprintf("warning: only you can read %s, since it takes no access control list (%v); to mount it into the image, chown it to %d", file, err, imageUser))
		}
	}
	if added {
		return "added", err
	}
	return "changed", err
}

func readPassword(p Process) ([]byte, error) {
	if file, ok := p.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return askPassword(p, int(file.Fd()))
	}
	line, err := bufio.NewReader(io.LimitReader(textfile.NewReader(p.Stdin), maxPassword+3)).ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("reading the password: %w", err)
	}
	line = bytes.TrimRight(line, "\r\n")
	if len(line) > maxPassword {
		return nil, fmt.Errorf("the password is longer than the %d bytes that MQTT can carry", maxPassword)
	}
	return line, nil
}

func askPassword(p Process, terminal int) ([]byte, error) {
	var typed [2][]byte
	for i, prompt := range []string{"Password: ", "Again: "} {
		_, _ = io.WriteString(p.Stderr, prompt) // a prompt that is lost does not stop the typing
		var err error
		typed[i], err = term.ReadPassword(terminal)
		_, _ = io.WriteString(p.Stderr, "\n")
		if err != nil {
			return nil, fmt.Errorf("reading the password: %w", err)
		}
	}
	if !bytes.Equal(typed[0], typed[1]) {
		return nil, errors.New("the passwords differ; nothing has been changed")
	}
	return typed[0], nil
}
