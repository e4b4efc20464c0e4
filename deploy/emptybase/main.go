// Emptybase runs `ko build` with Postern's settings and an empty base image. Postern is one static
// binary and needs nothing beneath it, but ko takes its base only from a
// registry, so this serves one on loopback for as long as the command runs.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
)

const (
	indexType    = "application/vnd.oci.image.index.v1+json"
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	registry := httptest.NewServer(emptyImage("amd64", "arm64"))
	defer registry.Close()
	command := exec.Command("ko", append([]string{"build", "--bare", "--image-user=65532:65532", "--sbom=none"}, args...)...)
	command.Env = append(os.Environ(), "KO_DEFAULTBASEIMAGE="+registry.Listener.Addr().String()+"/empty")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}

// emptyImage serves the repository "empty", with no layers for each architecture.
func emptyImage(architectures ...string) http.Handler {
	mux := http.NewServeMux()
	serve := func(path, mediaType, body string) {
		mux.HandleFunc("GET /v2/"+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", mediaType)
			fmt.Fprint(w, body)
		})
	}
	// publish serves body by digest and returns the fields of its descriptor.
	publish := func(folder, mediaType, body string) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(body)))
		serve("empty/"+folder+"/"+digest, mediaType, body)
		return fmt.Sprintf(`"mediaType":%q,"digest":%q,"size":%d`, mediaType, digest, len(body))
	}

	var manifests []string
	for _, architecture := range architectures {
		platform := fmt.Sprintf(`"os":"linux","architecture":%q`, architecture)
		config := publish("blobs", configType, fmt.Sprintf(`{%s,"rootfs":{"type":"layers","diff_ids":[]}}`, platform))
		manifest := publish("manifests", manifestType, fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"config":{%s},"layers":[]}`, manifestType, config))
		manifests = append(manifests, fmt.Sprintf(`{%s,"platform":{%s}}`, manifest, platform))
	}
	serve("empty/manifests/latest", indexType, fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"manifests":[%s]}`, indexType, strings.Join(manifests, ",")))
	serve("{$}", "application/json", "{}")
	return mux
}
