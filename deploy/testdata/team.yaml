image: registry.example.com/guard:1
args: [--verbose]
env: [{name: REGION, value: north}]
nodeSelector: {role: infra}
deciders:
  protect-databases:
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
