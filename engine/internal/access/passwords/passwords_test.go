package passwords_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weirmq/weir/engine/internal/access/passwords"
)

// samplePasswords are those of testdata/passwd, which mosquitto_passwd 2.0.11 wrote.
var samplePasswords = map[string]string{
	"backend": "backend-pw-1", "dev-311": "dev311-pw", "dev-v5": "devv5-pw", "monitor": "monitor-pw",
	"strong": "strong-pw", "legacy": "legacy-pw", "jürgen k": "pä ss:wörd$1",
}

// Hashes that Weir did not make: bcrypt of "U*U", as crypt(3) gives it, argon2id of
// "password", and SCRAM keys of "pencil".
const (
	bcryptVector = "$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW"
	argonVector  = "$argon2id$v=19$m=256,t=2,p=1$c29tZXNhbHQ$nf65EOgLrQMR/uIPnA4rEsF5h7TKyQwu9U1bMCHGi/4"
	scramVector  = "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="
)

func read(tb testing.TB, path string) string {
	tb.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(content)
}

func parse(t *testing.T, text string) *passwords.File {
	t.Helper()
	file, err := passwords.Parse("passwd", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func checkPassword(t *testing.T, file *passwords.File, user, password string) {
	t.Helper()
	entry := file.Lookup(user)
	if entry == nil || !entry.Matches([]byte(password)) || entry.Matches([]byte(password+"x")) || entry.Matches(nil) {
		t.Errorf("%q is missing, or has not just the password %q", user, password)
	}
}

func TestHashesThatOthersMade(t *testing.T) {
	file := parse(t, read(t, "testdata/passwd")+"b:"+bcryptVector+"\ny:$2y"+bcryptVector[3:]+"\na:"+argonVector+"\ns:"+scramVector)
	for _, users := range []map[string]string{samplePasswords, {"b": "U*U", "y": "U*U", "a": "password", "s": "pencil"}} {
		for user, password := range users {
			checkPassword(t, file, user, password)
		}
	}
}

func TestNewHashesMatchAndAreSalted(t *testing.T) {
	for _, scheme := range passwords.Schemes {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			hash, err := passwords.NewHash(scheme, []byte("pä ss"))
			if again, _ := passwords.NewHash(scheme, []byte("pä ss")); err != nil || hash == again {
				t.Fatalf("got %q twice, and %v", hash, err)
			}
			checkPassword(t, parse(t, "u:"+hash), "u", "pä ss")
		})
	}
}

func TestSettingThePasswordMendsAWrongServerKey(t *testing.T) {
	sound, err := passwords.NewHash("scram-sha-256", []byte("secret"))
	if err != nil {
		t.Fatal(err)
	}
	wrong := sound[:strings.LastIndexByte(sound, ':')+1] + strings.Repeat("A", 43) + "="
	for text, stays := range map[string]bool{sound: true, wrong: false} {
		old, err := passwords.ParseSecret(text)
		if err != nil {
			t.Fatal(err)
		}
		if now, err := passwords.NewSecret("scram-sha-256", []byte("secret"), old); err != nil || (now == old) != stays {
			t.Errorf("%s becomes %s (%v)", text, now.Text(), err)
		}
	}
}

func TestFilesAsEditorsSaveThemReadTheSame(t *testing.T) {
	clean := read(t, "testdata/passwd")
	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":   "\ufeff" + clean,
		"tabs":              strings.ReplaceAll(clean, ":", "\t:\t"),
		"trailing blanks":   strings.ReplaceAll(clean, "\n", " \t\n"),
		"indented comments": strings.ReplaceAll(clean, "\n", "\n\n  # old:$7$\n  "),
		"no final newline":  strings.TrimSpace(clean),
	} {
		for user := range samplePasswords {
			if entry := parse(t, text).Lookup(user); entry == nil || entry.Version != parse(t, clean).Lookup(user).Version {
				t.Errorf("%s: %q differs", name, user)
			}
		}
	}
}

func TestBadLinesAreErrorsWithTheirPlaceAndNoSecret(t *testing.T) {
	for line, want := range map[string]string{
		"SECRET":                         "user:hash",
		":SECRET":                        "user:hash",
		"u:SECRET":                       "not hashed",
		"u:":                             "not hashed",
		"first:" + bcryptVector:          "line 1",
		"u:$1$SECRET$SECRET":             "is not $6$",
		"u:$7$101$SECRET$SECRET":         "damaged",
		"u:$6$SECRET$SECRET":             "damaged",
		"u:$2a$05$SECRET":                "damaged",
		"u:$2a$31" + bcryptVector[6:]:    "damaged",
		"u:" + bcryptVector + " # noted": "damaged",
		"u:" + argonVector + " # noted":  "damaged",
		"u:SCRAM-SHA-256$0:SECRET$a:b":   "damaged",
		"u:SECRET\xff":                   "UTF-8",
		"u:" + strings.Replace(argonVector, "256", "99999999", 1): "damaged",
	} {
		_, err := passwords.Parse("users", []byte("first:"+bcryptVector+"\n"+line))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "users:2: ") || !strings.Contains(text, want) || strings.Contains(text, "SECRET") || strings.Contains(text, "CCCC") {
			t.Errorf("%q gives %v, want line 2 and %q", line, err, want)
		}
	}
}

func TestOnlyTheRightPasswordOfAnUnchangedLineIsRemembered(t *testing.T) {
	old := parse(t, "same:"+bcryptVector+"\nchanged:"+bcryptVector)
	for _, user := range []string{"same", "changed"} {
		entry := old.Lookup(user)
		if entry.Verify([]byte("no")) || entry.Remembers([]byte("no")) || entry.Remembers([]byte("U*U")) || !entry.Verify([]byte("U*U")) {
			t.Fatal("a password is remembered before it has matched")
		}
	}
	next := parse(t, "same:"+bcryptVector+"\nchanged:"+argonVector)
	next.Inherit(old)
	if same := next.Lookup("same"); !same.Remembers([]byte("U*U")) || same.Remembers([]byte("no")) || next.Lookup("changed").Remembers([]byte("U*U")) {
		t.Error("the wrong passwords are remembered")
	}
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	var edits sync.WaitGroup
	for i := range 8 {
		edits.Go(func() {
			if _, err := passwords.Edit(path, fmt.Sprint(i), bcryptVector); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()
	if got := strings.Count(read(t, path), bcryptVector); got != 8 {
		t.Errorf("%d of 8 users are there", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(read(f, "testdata/passwd"), "legacy")
	f.Add("\ufeffb:"+bcryptVector+"\r\n #\ra : "+argonVector+"\ns:"+scramVector, "a")
	f.Fuzz(func(t *testing.T, text, user string) {
		file, err := passwords.Parse("passwd", []byte(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "passwd:") {
				t.Fatalf("%v has no place", err)
			}
			return
		}
		entry, again := file.Lookup(user), parse(t, strings.ReplaceAll(text, "\n", " \r\n")).Lookup(user)
		if (entry == nil) != (again == nil) || entry != nil && (entry.Version != again.Version || file.Attempt(user, nil).Entry != entry) {
			t.Fatal("other line ends give another user")
		}
		if file.HasSCRAM() && file.DecoySCRAM(user).Salt == "" {
			t.Fatal("a decoy has no salt")
		}
	})
}
