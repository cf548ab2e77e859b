package auth

import "crypto/tls"

// ClientTLS returns the TLS settings for connecting to another broker. Without a
// trust they rely on the system's CAs, and without a certFile they show no certificate.
func ClientTLS(certFile, keyFile string, trust *Trust) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if trust != nil {
		config.RootCAs = trust.pool
	}
	if certFile != "" {
		own, err := ServerTLS(certFile, keyFile, nil)
		if err != nil {
			return nil, err
		}
		config.Certificates = own.Certificates
	}
	return config, nil
}
