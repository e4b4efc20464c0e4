{{- /* A template, since Helm never upgrades crds/. Uninstalling keeps it, and so the Deciders. */}}
{{- $crd := .Files.Get "files/postern.dev_deciders.yaml" | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Delete=false" }}
{{- toYaml $crd }}
