{{- $network := .Values.network }}
{{- $agents := list }}
{{- range $name, $service := .Values.services }}
{{- if eq $service.image "agent" }}
{{- $agents = append $agents (dict "podSelector" (dict "matchLabels" (include "remit.selector" (list $ $name) | fromYaml))) }}
{{- end }}
{{- end }}

{{- range $name, $service := .Values.services }}
{{- $callers := get (dict "relay" $agents "gateway" $network.gatewayFrom) $name }}
{{- $store := and $service.stores (not $.Values.artifactsClaim) $network.store }}
{{- $allowed := list $network.dns $network.servers $store (get $network ($service.egress | default "")) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "remit.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "remit.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with no peers would admit everyone, so none is written for an empty list.
  ingress:
    {{- with $callers }}
    - {from: {{ toJson . }}, ports: [{port: 7400}]}
    {{- end }}
    {{- with $network.metricsFrom }}
    - {from: {{ toJson . }}, ports: [{port: 7409}]}
    {{- end }}
  egress:
    {{- range compact $allowed }}
    {{- range . }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
    {{- if eq $service.image "agent" }}
    - to:
        - podSelector:
            matchLabels:
              {{- include "remit.selector" (list $ "relay") | nindent 14 }}
      ports: [{port: 7400}]
    {{- end }}
{{- end }}
