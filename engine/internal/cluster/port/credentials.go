package port

// Every node derives the same two keys from the secret: an authority's, and one that the authority
// certifies for any node. So whoever completes a handshake has the secret, and nothing needs to be
// issued, stored or renewed.

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	authorityName = "Weir cluster"
	// domain ends every server name. Nothing resolves it.
	domain = ".node.weir"
)

// Files has the paths of PEM files, for a library that takes nothing else. They are in memory only.
type Files struct {
	// Node has the certificate and its key.
	Node, Authority string
}

type credentials struct {
	node      tls.Certificate
	authority *x509.CertPool
	files     Files
}

// derived has the credentials of each secret that the process has used. Their files are never closed,
// since a dial that outlives its Port would read whichever file had the descriptor by then.
var derived struct {
	sync.Mutex
	bySecret map[[sha256.Size]byte]*credentials
}

func credentialsFor(secret []byte) (*credentials, error) {
	derived.Lock()
	defer derived.Unlock()
	id := sha256.Sum256(secret)
	if known := derived.bySecret[id]; known != nil {
		return known, nil
	}
	made, err := derive(secret)
	if err != nil {
		return nil, fmt.Errorf("cannot derive the cluster's certificates: %w", err)
	}
	if derived.bySecret == nil {
		derived.bySecret = make(map[[sha256.Size]byte]*credentials)
	}
	derived.bySecret[id] = made
	return made, nil
}

func derive(secret []byte) (*credentials, error) {
	seeds, err := hkdf.Key(sha256.New, secret, nil, "weir cluster keys", 2*ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	authorityKey, nodeKey := ed25519.NewKeyFromSeed(seeds[:ed25519.SeedSize]), ed25519.NewKeyFromSeed(seeds[ed25519.SeedSize:])
	authority, node := template(1, authorityName), template(2, "Weir node")
	authority.IsCA, authority.BasicConstraintsValid, authority.KeyUsage = true, true, x509.KeyUsageCertSign
	node.DNSNames, node.KeyUsage = []string{"*" + domain}, x509.KeyUsageDigitalSignature
	node.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	authorityDER, err := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	if err != nil {
		return nil, err
	}
	nodeDER, err := x509.CreateCertificate(rand.Reader, node, authority, nodeKey.Public(), authorityKey)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(nodeKey)
	if err != nil {
		return nil, err
	}
	c := &credentials{node: tls.Certificate{Certificate: [][]byte{nodeDER}, PrivateKey: nodeKey}, authority: x509.NewCertPool()}
	authorityPEM := armor("CERTIFICATE", authorityDER)
	c.authority.AppendCertsFromPEM(authorityPEM)
	if c.files.Authority, err = inMemory(authorityPEM); err != nil {
		return nil, err
	}
	c.files.Node, err = inMemory(append(armor("CERTIFICATE", nodeDER), armor("PRIVATE KEY", keyDER)...))
	return c, err
}

// template is valid whatever a clock says.
func template(serial int64, name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: big.NewInt(serial), Subject: pkix.Name{CommonName: name},
		NotBefore: time.Date(1950, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
}

func armor(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// inMemory returns a path at which this process reads the content.
func inMemory(content []byte) (string, error) {
	fd, err := unix.MemfdCreate("weir-cluster", unix.MFD_CLOEXEC)
	if err != nil {
		return "", os.NewSyscallError("memfd_create", err)
	}
	path := fmt.Sprintf("/proc/self/fd/%d", fd)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		_ = unix.Close(fd)
		return "", err
	}
	return path, nil
}

// config serves both ends of a connection.
func (c *credentials) config(serverName string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.node}, SessionTicketsDisabled: true,
		RootCAs: c.authority, ServerName: serverName,
		ClientCAs: c.authority, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}
