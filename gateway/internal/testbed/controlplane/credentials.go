package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	tokenFile      = "tokens.csv"
	signingKeyFile = "service-account.key"
)

// writeCredentials makes the key that signs ServiceAccount tokens, and the
// administrator's token, which it returns.
func (c *ControlPlane) writeCredentials() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return "", err
	}
	token := rand.Text()
	return token, errors.Join(
		os.WriteFile(c.path(signingKeyFile), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600),
		os.WriteFile(c.path(tokenFile), []byte(token+",admin,admin-uid,system:masters\n"), 0o600),
	)
}

// WriteKubeconfig writes NAME.kubeconfig for the bearer of a token, such as a
// ServiceAccount, and returns its path.
func (c *ControlPlane) WriteKubeconfig(name, token string) (string, error) {
	path := c.path(name + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: c.Config.Host, CertificateAuthority: c.Config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: name}},
		CurrentContext: "local",
	}, path)
}
