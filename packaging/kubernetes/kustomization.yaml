# kubectl apply -k packaging/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rdma-agent
resources:
  - namespace.yaml
  - daemonset.yaml
images:
  - name: localhost/rdma-agent
    # Name your own registry here.
    newName: localhost/rdma-agent
    newTag: 2.2.0
configMapGenerator:
  - name: rdma-agent
    files:
      - config.toml
    options:
      # The running pods take an edit themselves, so it need not replace them.
      disableNameSuffixHash: true
