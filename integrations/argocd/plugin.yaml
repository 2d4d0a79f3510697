apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: podgraft
spec:
  generate:
    command: [podgraft]
    args: [argocd]
  parameters:
    static:
      - name: grafts
        tooltip: Files or folders of grafts. The default is the folder grafts.
        collectionType: array
      - name: strict
        tooltip: With true, a warning or a graft that matches nothing fails the build.
        itemType: boolean
      - name: namespace-labels
        tooltip: The labels of the destination namespace, for a namespaceSelector.
        collectionType: map
      - name: helper-image
        tooltip: For classic sidecars, an image with a static /bin/busybox.
      - name: release-name
        tooltip: Helm's release name. The default is the Application's name.
      - name: values-files
        tooltip: Helm values files in the repository. Later ones win.
        collectionType: array
      - name: values
        tooltip: Helm values as YAML. They win over the files.
      - name: helm-parameters
        tooltip: Single values, as for helm --set.
        collectionType: map
      - name: helm-string-parameters
        tooltip: Single values that stay text, as for helm --set-literal.
        collectionType: map
