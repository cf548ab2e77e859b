//go:build linux

package launch

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

func (s site) certificateFile() string { return filepath.Join(s.directory, "certificate.pem") }
func (s site) keyFile() string         { return filepath.Join(s.directory, "key.pem") }
func (s site) passwordFile() string    { return filepath.Join(s.directory, "passwords") }

// writeCertificate makes a self-signed P-256 certificate for the site's address, and returns a pool that trusts it.
func (s site) writeCertificate() (*x509.CertPool, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "weir-bench"},
		IPAddresses: []net.IP{s.listen.Addr().AsSlice()},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return nil, err
	}
	public, pool := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), x509.NewCertPool()
	pool.AppendCertsFromPEM(public)
	return pool, errors.Join(
		os.WriteFile(s.certificateFile(), public, 0o600),
		os.WriteFile(s.keyFile(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

// writePassword makes a file in Mosquitto's format, which all the brokers read,
// so that checking a password is the same work for each.
func (s site) writePassword(user, password string) error {
	const iterations, saltBytes = 101, 12 // as mosquitto_passwd 2.0 has them
	salt := []byte(rand.Text()[:saltBytes])
	hash, err := pbkdf2.Key(sha512.New, password, salt, iterations, sha512.Size)
	if err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	return os.WriteFile(s.passwordFile(), fmt.Appendf(nil, "%s:$7$%d$%s$%s\n", user, iterations, encode(salt), encode(hash)), 0o600)
}
