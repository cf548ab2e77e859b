// Package certs reads certificates, private keys and revocation lists as operators
// keep them: PEM or DER, alone or in one file, in any order. A file that cannot be
// used gets an error that names the file and the cause, and never shows a key.
//
// What is loaded belongs to the caller. A Watch, which warns of expiries, is the only state.
package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/weirmq/weir/engine/internal/base/textfile"
)

// The labels of PEM blocks, of which the last two are only given to DER files.
const (
	labelCertificate = "CERTIFICATE"
	labelCRL         = "X509 CRL"
	labelKey         = "PRIVATE KEY"
	labelEncrypted   = "ENCRYPTED PRIVATE KEY"
	labelRequest     = "CERTIFICATE REQUEST"
	labelPublicKey   = "PUBLIC KEY"
	labelPKCS7       = "PKCS7"
	labelPKCS12      = "PKCS12"
	labelUnknown     = "DER"
)

// A block is one object in a file.
type block struct {
	pem.Block
	// place is the file and, for PEM, the line.
	place string
}

// readBlocks returns the objects in a file, of which there is at least one.
func readBlocks(path string) ([]block, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var outer asn1.RawValue
	if _, err := asn1.Unmarshal(content, &outer); err == nil && outer.Tag == asn1.TagSequence && !bytes.Contains(content, []byte("-----BEGIN ")) {
		return splitDER(path, content)
	}
	blocks, err := splitPEM(path, string(content))
	if err == nil && len(blocks) == 0 {
		err = fmt.Errorf("%s: %s", path, describeOther(content))
	}
	return blocks, err
}

// marker also matches one whose dashes are lost, or a word processor's, so that its
// block is not passed over.
var marker = regexp.MustCompile(`^(\p{Pd}*) ?(BEGIN|END) ([A-Z0-9][A-Z0-9 #]*[A-Z0-9]) ?(\p{Pd}*)$`)

// splitPEM is strict where pem.Decode is not, which skips a damaged block, and lax
// about what pasting and joining files does: indentation, invisible characters, and a
// missing line break.
func splitPEM(path, text string) ([]block, error) {
	visible, _, _ := transform.String(runes.Remove(runes.In(unicode.Cf)), text) // removing cannot fail
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(visible)
	var blocks []block
	var open []string // the lines of the block that is being read
	var place string
	for i, whole := range strings.Split(text, "\n") {
		for line := range strings.SplitSeq(strings.ReplaceAll(whole, "----------BEGIN ", "-----\n-----BEGIN "), "\n") {
			line = strings.TrimSpace(line)
			parts := marker.FindStringSubmatch(line)
			switch isMarker := parts != nil && parts[1]+parts[4] != ""; {
			case !isMarker && open == nil:
			case !isMarker:
				open = append(open, line)
			case parts[2] == "BEGIN" && open != nil:
				return nil, fmt.Errorf("%s: the PEM block is damaged: it has no END line", place)
			case parts[2] == "BEGIN":
				open, place = []string{line}, fmt.Sprintf("%s:%d", path, i+1)
			case open == nil:
				return nil, fmt.Errorf("%s:%d: the PEM block is damaged: it has no BEGIN line", path, i+1)
			default:
				decoded, _ := pem.Decode([]byte(strings.Join(append(open, line), "\n")))
				if decoded == nil {
					return nil, fmt.Errorf("%s: the PEM block is damaged: it is not base64 between matching BEGIN and END lines", place)
				}
				blocks, open = append(blocks, block{*decoded, place}), nil
			}
		}
	}
	if open != nil {
		return nil, fmt.Errorf("%s: the PEM block is damaged: it has no END line, so the file may be cut short", place)
	}
	return blocks, nil
}

func splitDER(path string, content []byte) (blocks []block, err error) {
	for len(bytes.TrimSpace(content)) > 0 {
		var object asn1.RawValue
		content, err = asn1.Unmarshal(content, &object)
		if err != nil {
			return nil, fmt.Errorf("%s: the DER data is damaged or cut short", path)
		}
		blocks = append(blocks, block{pem.Block{Type: labelOf(object), Bytes: object.FullBytes}, path})
	}
	return blocks, nil
}

// members returns what a sequence holds, as far as that can be read.
func members(sequence asn1.RawValue) (all []asn1.RawValue) {
	for rest := sequence.Bytes; sequence.IsCompound && len(rest) > 0; {
		var member asn1.RawValue
		var err error
		rest, err = asn1.Unmarshal(rest, &member)
		if err != nil {
			break
		}
		all = append(all, member)
	}
	return all
}

// labelOf tells DER objects apart by their outline.
func labelOf(object asn1.RawValue) string {
	parts := members(object)
	switch {
	case len(parts) < 2:
		return labelUnknown
	case parts[0].Tag == asn1.TagOID:
		return labelPKCS7
	case parts[0].Tag == asn1.TagInteger && bytes.Equal(parts[0].Bytes, []byte{3}):
		return labelPKCS12
	case parts[0].Tag == asn1.TagInteger:
		return labelKey
	case parts[1].Tag == asn1.TagOctetString:
		return labelEncrypted
	case parts[1].Tag == asn1.TagBitString:
		return labelPublicKey
	case slices.ContainsFunc(members(parts[0]), func(v asn1.RawValue) bool { return v.Tag == asn1.TagUTCTime || v.Tag == asn1.TagGeneralizedTime }):
		return labelCRL
	}
	if _, err := x509.ParseCertificateRequest(object.FullBytes); err == nil {
		return labelRequest
	}
	return labelCertificate
}

// describeOther says what a file is that has neither PEM blocks nor DER.
func describeOther(content []byte) string {
	text := strings.TrimSpace(string(content))
	_, notBase64 := base64.StdEncoding.DecodeString(text)
	switch {
	case text == "":
		return "the file is empty"
	case strings.HasPrefix(text, "\xfe\xed\xfe\xed"):
		return "it is a Java key store; export it with keytool -importkeystore -deststoretype PKCS12, and convert that with openssl pkcs12 -nodes"
	case strings.HasPrefix(text, "\x30\x80"):
		return describeLabel(labelPKCS12) // the one kind that is met with lengths left open
	case strings.HasPrefix(text, "\x30\x81"), strings.HasPrefix(text, "\x30\x82"), strings.HasPrefix(text, "\x30\x83"):
		return "the DER data is damaged or cut short"
	case strings.HasPrefix(text, "PuTTY-User-Key-File"), strings.HasPrefix(text, "ssh-"), strings.HasPrefix(text, "ecdsa-sha2-"):
		return "it is an SSH key, not one for TLS"
	case strings.Contains(text, "-----BEGIN "):
		return `its -----BEGIN line does not stand alone; the line breaks may have been lost, or written as \n`
	case notBase64 == nil:
		return "it is bare base64, with no -----BEGIN line; decode it with base64 -d"
	}
	return "it is neither PEM, which has a -----BEGIN line, nor DER"
}

// describeLabel says what a file holds in place of what was wanted.
func describeLabel(label string) string {
	switch {
	case label == labelPKCS12:
		return "it is a PKCS#12 bundle (.p12, .pfx); convert it with openssl pkcs12 -nodes -in FILE -out both.pem, and name that as certificate and as key"
	case label == labelPKCS7:
		return "it is a PKCS#7 bundle (.p7b); convert it with openssl pkcs7 -print_certs"
	case label == labelUnknown:
		return "it holds DER data of another kind"
	case label == labelCRL:
		return "it holds a revocation list"
	case strings.HasSuffix(label, labelRequest):
		return "it holds a certificate request, which a CA has yet to sign"
	case strings.HasSuffix(label, labelCertificate):
		return "it holds a certificate"
	case strings.HasSuffix(label, labelKey):
		return "it holds a private key"
	case strings.HasSuffix(label, labelPublicKey):
		return "it holds a public key"
	}
	return fmt.Sprintf("it holds a PEM block of type %.40q", label)
}

// A kind is one of the things that files hold.
type kind struct {
	name string
	// label is how the labels of its PEM blocks end.
	label string
	// hashed matches the names that openssl rehash gives it in a folder.
	hashed *regexp.Regexp
}

var (
	certificateKind = kind{"certificate", labelCertificate, regexp.MustCompile(`^[0-9a-f]{8}\.[0-9]+$`)}
	crlKind         = kind{"revocation list", labelCRL, regexp.MustCompile(`^[0-9a-f]{8}\.r[0-9]+$`)}
	keyKind         = kind{name: "private key", label: labelKey}
)

// An absentError is a file that is whole, but holds something else.
type absentError struct{ path, wanted, found string }

func (e *absentError) Error() string {
	return fmt.Sprintf("%s: there is no %s in it: %s", e.path, e.wanted, describeLabel(e.found))
}

func holdsInstead(err error, label string) bool {
	absent, ok := errors.AsType[*absentError](err)
	return ok && strings.HasSuffix(absent.found, label)
}

// read returns the objects of this kind in one file, of which there must be one.
func (k kind) read(path string) ([]block, error) {
	blocks, err := readBlocks(path)
	if err != nil {
		return nil, err
	}
	last := blocks[len(blocks)-1].Type
	blocks = slices.DeleteFunc(blocks, func(b block) bool { return !strings.HasSuffix(b.Type, k.label) })
	if len(blocks) == 0 {
		return nil, &absentError{path, k.name, last}
	}
	return blocks, nil
}

// split takes apart paths that are joined by colons, unless a file has that name.
func split(paths string) []string {
	if _, err := os.Stat(paths); err != nil && paths != "" {
		return filepath.SplitList(paths)
	}
	return []string{paths}
}

// Expand returns the files that Load and LoadCRLs would read for some settings, of which
// any may be empty. A file may be there twice.
func Expand(settings []string) (all []string) {
	for _, paths := range settings {
		if paths == "" {
			continue
		}
		for _, path := range split(paths) {
			certificates, _ := certificateKind.files(path) // loading reports the errors
			lists, _ := crlKind.files(path)
			all = slices.Concat(all, certificates, lists)
		}
	}
	return all
}

// readAll reads a file, a folder, or several of them joined by colons.
func (k kind) readAll(paths string) (all []block, err error) {
	for _, path := range split(paths) {
		files, err := k.files(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			blocks, err := k.read(file)
			if err != nil {
				return nil, err
			}
			all = append(all, blocks...)
		}
	}
	return all, nil
}

// files returns the path itself or, of a folder, the files that OpenSSL would look
// at. Whatever else lies there is not trusted by accident.
func (k kind) files(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // reading it reports the error
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		// Removing a CA's file leaves its link behind until the next rehash.
		if _, err := os.Stat(file); k.hashed.MatchString(entry.Name()) && !errors.Is(err, os.ErrNotExist) {
			files = append(files, file)
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: it is a folder with no %s under a hashed name; name a file, or run openssl rehash on the folder", path, k.name)
	}
	return files, err
}
