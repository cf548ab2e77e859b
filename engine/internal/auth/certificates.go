package auth

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
)

type fingerprint = [sha256.Size]byte

// Trust is the CAs whose certificates identify clients, and what they have revoked.
type Trust struct {
	pool    *x509.CertPool
	cas     []*x509.Certificate
	roots   map[fingerprint]bool
	revoked map[fingerprint]bool
}

// A chain is what must be kept of a client's certificates to judge them again.
type chain struct {
	listener int
	root     fingerprint
	issued   []fingerprint
}

// rootOf stands for a CA by name and key, which a renewal of its certificate keeps.
func rootOf(ca *x509.Certificate) fingerprint {
	return sha256.Sum256(slices.Concat(ca.RawSubject, ca.RawSubjectPublicKeyInfo))
}

// issuedBy stands for a certificate as a revocation list names it.
func issuedBy(issuer, serial []byte) fingerprint { return sha256.Sum256(slices.Concat(issuer, serial)) }

func summarise(listener int, verified []*x509.Certificate) *chain {
	c := &chain{listener: listener, root: rootOf(verified[len(verified)-1])}
	for _, certificate := range verified {
		c.issued = append(c.issued, issuedBy(certificate.RawIssuer, certificate.SerialNumber.Bytes()))
	}
	return c
}

// readPEM reads a PEM file, which an editor may have given a byte-order mark.
func readPEM(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return bytes.TrimPrefix(content, []byte("\xef\xbb\xbf")), err
}

// blocks returns the contents of a file's PEM blocks of one type, or the file
// itself if it is DER. A block that is cut short or damaged is an error.
func blocks(path, kind string) ([][]byte, error) {
	content, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	begun := bytes.Count(content, []byte("-----BEGIN "+kind+"-----"))
	if begun == 0 && bytes.HasPrefix(content, []byte{0x30}) {
		return [][]byte{content}, nil
	}
	var found [][]byte
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == kind {
			found = append(found, block.Bytes)
		}
	}
	if len(found) == 0 || len(found) != begun {
		return nil, fmt.Errorf("%s: it has no PEM block of type %s, or a damaged one", path, kind)
	}
	return found, nil
}

// LoadTrust reads a file of CA certificates.
func LoadTrust(path string) (*Trust, error) {
	encoded, err := blocks(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	t := &Trust{pool: x509.NewCertPool(), roots: make(map[fingerprint]bool), revoked: make(map[fingerprint]bool)}
	for _, der := range encoded {
		ca, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		t.pool.AddCert(ca)
		t.cas, t.roots[rootOf(ca)] = append(t.cas, ca), true
	}
	return t, nil
}

// LoadRevocations reads a file of revocation lists, each signed by one of the CAs.
func (t *Trust) LoadRevocations(path string) error {
	encoded, err := blocks(path, "X509 CRL")
	if err != nil {
		return err
	}
	for _, der := range encoded {
		list, err := x509.ParseRevocationList(der)
		if err != nil {
			return fmt.Errorf("%s: %w (only version 2 lists are read; with openssl ca, set crlnumber)", path, err)
		}
		signer := slices.IndexFunc(t.cas, func(ca *x509.Certificate) bool {
			return ca.CheckSignature(list.SignatureAlgorithm, list.RawTBSRevocationList, list.Signature) == nil
		})
		if signer < 0 {
			return fmt.Errorf("%s: the list of %q is not signed by a certificate in the client CA file", path, list.Issuer)
		}
		for _, entry := range list.RevokedCertificateEntries {
			t.revoked[issuedBy(t.cas[signer].RawSubject, entry.SerialNumber.Bytes())] = true
		}
	}
	return nil
}

// trusts reports whether a chain that was once verified still holds. t may be nil.
func (t *Trust) trusts(c *chain) bool {
	return t != nil && t.roots[c.root] && !slices.ContainsFunc(c.issued, func(issued fingerprint) bool { return t.revoked[issued] })
}

// ServerTLS returns the TLS settings of a listener. With a trust, every client
// needs a certificate.
func ServerTLS(certFile, keyFile string, trust *Trust) (*tls.Config, error) {
	certPEM, certErr := readPEM(certFile)
	keyPEM, keyErr := readPEM(keyFile)
	if certErr != nil || keyErr != nil {
		return nil, cmp.Or(certErr, keyErr)
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if trust != nil {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, trust.pool
		config.VerifyConnection = func(state tls.ConnectionState) error {
			for _, verified := range state.VerifiedChains {
				if !trust.trusts(summarise(0, verified)) {
					return errors.New("the client's certificate has been revoked")
				}
			}
			return nil
		}
	}
	return config, nil
}

// identifyCertificate names a client by its certificate's common name, or if it
// has none by its first DNS name, e-mail address or URI.
func identifyCertificate(listener int, verified []*x509.Certificate) (*Identity, error) {
	leaf := verified[0]
	names := slices.Concat([]string{leaf.Subject.CommonName}, leaf.DNSNames, leaf.EmailAddresses)
	for _, uri := range leaf.URIs {
		names = append(names, uri.String())
	}
	user := cmp.Or(names...)
	if user == "" {
		return nil, notAuthorized("", "the certificate has no name")
	}
	return &Identity{User: user, method: byCertificate, chain: summarise(listener, verified)}, nil
}
