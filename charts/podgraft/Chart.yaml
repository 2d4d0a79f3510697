apiVersion: v2
name: podgraft
description: Adds sidecars, env vars, tolerations and other pod settings to workloads you don't own.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
keywords: [sidecar, admission, webhook]
