package main

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

//go:embed guide.txt
var guide string

// printGuide prints the commands to try, ready to paste.
func printGuide(plane *controlplane.ControlPlane, gateway *testbed.Gateway, stockAddr, deciders string) error {
	grpcurl, err := exec.LookPath("grpcurl")
	if err != nil {
		return err
	}
	text := template.Must(template.New("guide").Funcs(template.FuncMap{"quote": shellQuote}).Parse(guide))
	return text.Execute(os.Stdout, map[string]string{
		"Kubeconfig": plane.Kubeconfig,
		"Path":       filepath.Dir(plane.Kubectl) + ":" + filepath.Dir(grpcurl),
		"StockAddr":  stockAddr,
		"Deciders":   deciders,
		"GatewayLog": gateway.LogPath,
	})
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
