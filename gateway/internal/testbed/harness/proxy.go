package harness

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// KubeconfigThrough leads to the cluster, as its administrator, through a function.
func (e *Env) KubeconfigThrough(pass func(w http.ResponseWriter, r *http.Request, apiServer http.Handler)) string {
	e.Helper()
	target, err := url.Parse(e.Config.Host)
	require.NoError(e, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(e.Config)
	require.NoError(e, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pass(w, r, proxy)
	}))
	e.Cleanup(server.Close)
	return e.File(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "` + server.URL + `"}}]}`)
}
