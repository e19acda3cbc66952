package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct{ Cert, Key string }

// CA signs every certificate of a run, and every server and client of the rig trusts it.
var CA = sync.OnceValue(func() KeyPair {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "capstan-e2e"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
})

// HostName is in every certificate. Unlike localhost, a client must really resolve it.
const HostName = "api.capstan.test"

// Issue makes a pair that serves on loopback, and as a client certificate names a user and its groups.
func Issue(user string, groups ...string) KeyPair {
	issuer := CA().TLS()
	return sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		DNSNames:    []string{"localhost", HostName},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &issuer)
}

// IssueFor makes a serving pair for one name.
func IssueFor(name string) KeyPair {
	issuer := CA().TLS()
	return sign(&x509.Certificate{DNSNames: []string{name}, KeyUsage: x509.KeyUsageDigitalSignature}, &issuer)
}

func sign(template *x509.Certificate, issuer *tls.Certificate) KeyPair {
	key := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	cert := sure(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, &key.PublicKey, issuer.PrivateKey))
	return KeyPair{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: sure(x509.MarshalECPrivateKey(key))})),
	}
}

// sure is for calls that only a bug in the rig can make fail.
func sure[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// TLS is the pair as crypto/tls wants it.
func (p KeyPair) TLS() tls.Certificate { return sure(tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))) }

// Write writes tls.crt and tls.key, and returns dir.
func (p KeyPair) Write(t T, dir string) string {
	t.Helper()
	WriteFile(t, dir, "tls.crt", p.Cert)
	WriteFile(t, dir, "tls.key", p.Key)
	return dir
}

// ClientTLS trusts the CA.
func ClientTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(CA().TLS().Leaf)
	return &tls.Config{RootCAs: roots}
}

// HTTP is a client that trusts the CA and prefers HTTP/2.
var HTTP = sync.OnceValue(func() *http.Client {
	return &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: ClientTLS(), ForceAttemptHTTP2: true}}
})

func answers(url string) bool {
	response, err := HTTP().Get(url)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// Kubeconfig is the text of a kubeconfig. user is the inside of its `user` mapping, such as "token: abc".
func Kubeconfig(server, namespace, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: e2e
contexts: [{name: e2e, context: {cluster: e2e, user: e2e, namespace: %q}}]
clusters: [{name: e2e, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: e2e, user: {%s}}]
`, namespace, server, inBase64(CA().Cert), user)
}

// AdminKubeconfig is the text of a kubeconfig for a user who may do everything.
func AdminKubeconfig(server, namespace, user string, groups ...string) string {
	pair := Issue(user, append(groups, "system:masters")...)
	return Kubeconfig(server, namespace,
		fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", inBase64(pair.Cert), inBase64(pair.Key)))
}
