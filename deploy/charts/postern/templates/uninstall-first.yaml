{{- /*
Helm 3 removes webhook configurations last, by when the dead gateway may have
refused the removal of everything else. A hook of the same name removes them
first, and needs no Pod. The lookup finds nothing under `helm template`, which
keeps this second copy away from tools that apply its output.
*/}}
{{- if and (hasPrefix "v3." .Capabilities.HelmVersion.Version) (lookup "v1" "Namespace" "" "kube-system") }}
{{- range list "Validating" "Mutating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: postern
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
