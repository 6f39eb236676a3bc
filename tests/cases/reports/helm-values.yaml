# Run: shim check helm-values.yaml
yunikornDefaults:
  queues.yaml: |
    partitions:
      - name: default
        queues:
          - {name: root, submitacl: '*', queues: [{name: batch}]}
