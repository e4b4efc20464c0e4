package cli

import (
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfig is the flags of a command that finds its cluster as kubectl does.
type kubeconfig struct{ file, context string }

func (k *kubeconfig) bind(flags *pflag.FlagSet) {
	flags.StringVar(&k.file, "kubeconfig", "", "kubeconfig `FILE` (default: as for kubectl)")
	flags.StringVar(&k.context, "context", "", "`NAME` of the kubeconfig's context to use")
}

func (k *kubeconfig) restConfig() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.file
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: k.context}).ClientConfig()
}
