# What every decider must do, whatever its policy: give a verdict, and a patch only if it applies.

- name: a create gets a verdict
  request:
    name: db-0
    object: &pod >-
      {"apiVersion": "v1", "kind": "Pod",
      "metadata": {"name": "db-0", "namespace": "default", "labels": {"role": "primary"}},
      "spec": {"containers": [{"name": "db", "image": "example.com/db:1"}]}}

- name: a Pod with no name, labels or annotations gets a verdict
  request:
    object: >-
      {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "web-"},
      "spec": {"invented": 9223372036854775807, "containers": [{"name": "web", "image": "example.com/web:1"}]}}

- name: an update gets a verdict
  request: {operation: OPERATION_UPDATE, name: db-0, object: *pod, oldObject: *pod}

- name: a delete, which has no object, gets a verdict
  request: {operation: OPERATION_DELETE, name: db-0, oldObject: *pod}

- name: an eviction gets a verdict
  request:
    subresource: eviction
    kind: {group: policy, version: v1, kind: Eviction}
    name: db-0
    object: '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-0"}}'
    parent: *pod
