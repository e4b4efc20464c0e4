CONTROLLER_GEN := $(call tool,controller-gen,0.22.0,,sigs.k8s.io/controller-tools/cmd/controller-gen)
KO := $(call tool,ko,0.18.1,ko,github.com/google/ko)
# Built by Go: conda-forge's prometheus package has no promtool.
PROMTOOL := $(call tool,promtool,3.5.0,,github.com/prometheus/prometheus/cmd/promtool@v0.305.0)

ko-build = VERSION='$(VERSION)' go run ./deploy/emptybase ko build ./gateway/cmd/postern \
	--bare --tags '$(VERSION)' --image-user 65532:65532 --sbom none

.PHONY: generate-crd image image-push

generate: generate-crd
test-unit: $(HELM) $(PROMTOOL)
test-e2e: $(HELM)

generate-crd: $(CONTROLLER_GEN)
	controller-gen crd paths=./gateway/api/... output:crd:dir=deploy/charts/postern/files

image: $(KO) ## Build the amd64 and arm64 image into bin/image, an OCI layout
	rm -rf bin/image
	KO_DOCKER_REPO=postern $(ko-build) --push=false --oci-layout-path bin/image

image-push: $(KO) ## Build the image and push it as IMAGE:VERSION
	$(if $(IMAGE),,$(error name the repository: make image-push IMAGE=registry.example.com/postern))
	KO_DOCKER_REPO='$(IMAGE)' $(ko-build)
