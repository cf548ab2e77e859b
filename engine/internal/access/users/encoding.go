package users

// A stored value is one byte and then texts, with a zero byte between each two:
//
//	user   state, hash, client id pattern, its roles
//	role   1, and for each rule its access and its filter
//
// A deleted user has only its state.

import (
	"errors"
	"strings"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/passwords"
)

// The first byte of a value.
const (
	enabled = 1 + iota
	disabled
	deleted
)

var errMalformed = errors.New("its value is malformed")

// EncodeUser returns the value of a user, or for nil of one who has been deleted.
func EncodeUser(u *User) []byte {
	if u == nil {
		return []byte{deleted}
	}
	state := byte(enabled)
	if u.Disabled {
		state = disabled
	}
	return append([]byte{state}, strings.Join(append([]string{u.Secret.Text(), u.ClientID}, u.Roles()...), separator)...)
}

// IsDeleted reports whether a value is that of a user who has been deleted.
func IsDeleted(value []byte) bool { return len(value) == 1 && value[0] == deleted }

// LoadUser takes up what EncodeUser returned.
func (d Draft) LoadUser(name string, value []byte) (err error) {
	if IsDeleted(value) {
		d.DeleteUser(name)
		return nil
	}
	if len(value) == 0 || value[0] != enabled && value[0] != disabled {
		return errMalformed
	}
	texts := strings.Split(string(value[1:]), separator)
	if len(texts) < 2 {
		return errMalformed
	}
	u := &User{ClientID: texts[1], Disabled: value[0] == disabled}
	u.SetRoles(texts[2:])
	if texts[0] != "" {
		if u.Secret, err = passwords.ParseSecret(texts[0]); err != nil {
			return err
		}
	}
	d.PutUser(name, u)
	return nil
}

// EncodeRole returns the value of a role.
func EncodeRole(rules []acl.Rule) []byte {
	var texts []string
	for _, r := range rules {
		texts = append(texts, r.Access, r.Filter)
	}
	return append([]byte{enabled}, strings.Join(texts, separator)...)
}

// LoadRole takes up what EncodeRole returned.
func (d Draft) LoadRole(name string, value []byte) error {
	if len(value) == 0 || value[0] != enabled {
		return errMalformed
	}
	var rules []acl.Rule
	for rest := string(value[1:]); rest != ""; {
		var r acl.Rule
		r.Access, rest, _ = strings.Cut(rest, separator)
		r.Filter, rest, _ = strings.Cut(rest, separator)
		if err := r.Check(); err != nil {
			return err
		}
		rules = append(rules, r)
	}
	d.PutRole(name, rules)
	return nil
}
