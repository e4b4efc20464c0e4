//go:build e2e || promtool

// Package deploy_test checks what needs no cluster. The charts meet a real API
// server in gateway/e2e/install.
package deploy_test

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"
)

func run(t *testing.T, line string) (string, error) {
	// The test cache knows only of files that the test itself opens.
	for _, dir := range []string{"charts", "testdata"} {
		require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	words := strings.Fields(line)
	out, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput()
	return string(out), err
}

func succeed(t *testing.T, line string) string {
	t.Helper()
	out, err := run(t, line)
	require.NoError(t, err, out)
	return out
}

func TestChartsLint(t *testing.T) {
	for _, args := range []string{
		"charts/postern",
		"charts/postern -f testdata/everything.yaml",
		"charts/postern --set hostNetwork=true,replicas=1,flowControl.enabled=false",
		"charts/postern --set tls.issuerRef.name=ca,monitoring.podMonitor=true,monitoring.prometheusRule=true",
		"charts/decider -f testdata/team.yaml",
		"charts/decider -f testdata/team.yaml --set plaintext=true,networkPolicy.enabled=false",
	} {
		succeed(t, "helm lint --strict "+args)
	}
}

func TestMistakenValuesAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"charts/postern --set replicaCount=3":       "replicaCount",
		"charts/postern --set tls.secret=x":         "secret",
		"charts/postern --set port=70000":           "port",
		"charts/postern --set settings.listen=:443": "settings.listen",
		"charts/decider":                            "name the decider's image",
	} {
		out, err := run(t, "helm template "+args)
		assert.Error(t, err, args)
		assert.Contains(t, out, want)
	}
}

func TestValuesReachTheSettings(t *testing.T) {
	for args, want := range map[string]map[string]any{
		"":                                    {"namespace": "gate", "listen": ":8443", "cert-secret": "postern-certs", "debug-listen": nil, "tls-cert-file": nil},
		"--set hostNetwork=true":              {"debug-listen": ""},
		"--set tls.issuerRef.name=ca":         {"tls-ca-file": "/etc/postern/tls/ca.crt", "cert-secret": "postern-certs"},
		"--set tls.secretName=own,tls.caKey=": {"tls-key-file": "/etc/postern/tls/tls.key", "tls-ca-file": nil},
		"-f testdata/everything.yaml": {
			"listen": ":10250", "log-level": "debug", "exclude-namespaces": []any{"kube-system", "cilium"},
			"client-ca-file": "/etc/postern/config/client-ca.crt",
		},
	} {
		var configMap struct{ Data map[string]string }
		require.NoError(t, yaml.Unmarshal([]byte(succeed(t, "helm template charts/postern -n gate -s templates/config.yaml "+args)), &configMap))
		var settings map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(configMap.Data["config.yaml"]), &settings))
		for key, value := range want {
			assert.Equal(t, value, settings[key], "%s with %q", key, args)
		}
	}
}

func TestOpenShiftChoosesTheUser(t *testing.T) {
	for _, chart := range []string{"charts/postern", "charts/postern --set sidecars[0].name=a,sidecars[0].image=a", "charts/decider --set image=a"} {
		rendered := succeed(t, "helm template guard "+chart+" --api-versions security.openshift.io/v1")
		assert.NotRegexp(t, "runAsUser|runAsGroup|fsGroup", rendered, chart)
		assert.Contains(t, rendered, "runAsNonRoot: true", chart)
		// Elsewhere, an image that is not the project's own may name no user.
		assert.Equal(t, chart != "charts/postern", strings.Contains(succeed(t, "helm template guard "+chart), "runAsUser: 65532"), chart)
	}
	assert.Contains(t, succeed(t, "helm template guard charts/decider --set image=a,podSecurityContext.runAsUser=7"), "runAsUser: 7\n")
}

func TestNarrowingTheWebhookKeepsKonnectivity(t *testing.T) {
	assert.NotContains(t, succeed(t, "helm template charts/postern"), "konnectivity", "any source is admitted")
	rendered := succeed(t, "helm template charts/postern --show-only templates/network.yaml --set networkPolicy.webhookFrom[0].ipBlock.cidr=192.0.2.0/28")
	_, rendered, _ = strings.Cut(rendered, "kind: NetworkPolicy")
	var policy networkingv1.NetworkPolicy
	require.NoError(t, yaml.Unmarshal([]byte(rendered), &policy))
	peers := policy.Spec.Ingress[0].From
	require.Len(t, peers, 3)
	assert.Equal(t, "192.0.2.0/28", peers[0].IPBlock.CIDR)
	for i, label := range []string{"k8s-app", "app"} {
		assert.Equal(t, map[string]string{label: "konnectivity-agent"}, peers[i+1].PodSelector.MatchLabels)
		assert.Equal(t, map[string]string{"kubernetes.io/metadata.name": "kube-system"}, peers[i+1].NamespaceSelector.MatchLabels)
	}
}
