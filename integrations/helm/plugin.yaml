apiVersion: v1
type: postrenderer/v1
name: podgraft
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: podgraft
      args: [render]
