- name: untouched values keep their spelling
  request: {handler: edit, object: '{"spec": {"id": 9223372036854775807, "list": [9007199254740993, 1.0, 1e3, "1h"]}}'}
  params: {edits: [{verb: append, path: [spec, list], value: 2}, {verb: set, path: [spec, a], value: true}]}
  want:
    object: '{"spec": {"id": 9223372036854775807, "list": [9007199254740993, 1.0, 1e3, "1h", 2], "a": true}}'
    operations: 2

- name: a 19-digit integer changes by one
  request: {handler: edit, object: '{"id": 9223372036854775807}'}
  params: {edits: [{verb: set, path: [id], value: 9223372036854775806}]}
  want: {object: '{"id": 9223372036854775806}', operations: 1}

- name: a copy keeps its spelling and stands apart
  request: {handler: edit, object: '{"a": {"id": -9223372036854775807, "n": [1.10, 1e3]}}'}
  params: {edits: [{verb: set, path: [b], copy: [a]}, {verb: delete, path: [a, id]}]}
  want: {object: '{"a": {"n": [1.10, 1e3]}, "b": {"id": -9223372036854775807, "n": [1.10, 1e3]}}', operations: 2}

- name: true is not 1, and 1 is not "1"
  request: {handler: edit, object: '{"a": 1, "b": false, "c": [1], "d": 1}'}
  params:
    edits:
      - {verb: set, path: [a], value: true}
      - {verb: set, path: [b], value: 0}
      - {verb: appendIfAbsent, path: [c], value: true}
      - {verb: set, path: [d], value: "1"}
  want: {object: '{"a": true, "b": 0, "c": [1, true], "d": "1"}', operations: 4}

- name: the same value in another spelling is no change
  request: {handler: edit, object: '{"a": {"y": 1.0e3, "x": "\u003c", "z": -0.0}}'}
  params: {edits: [{verb: set, path: [a], value: {x: "<", "y": 1000, z: 0}}]}
  want: {response: {allow: {}}}

- name: edits that cancel out are no change
  request: {handler: edit, object: '{"a": 1}'}
  params: {edits: [{verb: delete, path: [a]}, {verb: set, path: [a], value: 1}, {verb: delete, path: [b, c]}]}
  want: {response: {allow: {}}}

- name: missing and null parents are created
  request: {handler: edit, object: '{"metadata": {"labels": null}}'}
  params:
    edits:
      - {verb: set, path: [metadata, labels, a], value: b}
      - {verb: append, path: [spec, pool, "0"], value: 1}
  want: {object: '{"metadata": {"labels": {"a": "b"}}, "spec": {"pool": {"0": [1]}}}', operations: 2}

- name: names are escaped in pointers
  request: {handler: edit, object: '{"m": {"kept": 1}}'}
  params: {edits: [{verb: set, path: [m, a/~1"b], value: 2}, {verb: set, path: [m, ""], value: 3}, {verb: set, path: [m, "-"], value: 4}]}
  want: {object: '{"m": {"kept": 1, "a/~1\"b": 2, "": 3, "-": 4}}', operations: 3}

- name: no name is special
  request: {handler: edit, object: '{"m": {"10": 1, "9": 2, "__proto__": {"a": 1}}, "n": {}}'}
  params:
    edits:
      - {verb: set, path: [m, __proto__, b], value: 2}
      - {verb: delete, path: [m, "9"]}
      - {verb: setIfAbsent, path: ["n", constructor], value: {__proto__: 1, toJSON: 2}}
      - {verb: set, path: ["n", __proto__, polluted], value: true}
  want:
    object: >-
      {"m": {"10": 1, "__proto__": {"a": 1, "b": 2}},
      "n": {"constructor": {"__proto__": 1, "toJSON": 2}, "__proto__": {"polluted": true}}}
    operations: 4

- name: setIfAbsent fills only what is missing or null
  request: {handler: edit, object: '{"a": false, "b": "", "c": null}'}
  params:
    edits:
      - {verb: setIfAbsent, path: [a], value: 1}
      - {verb: setIfAbsent, path: [b], value: 1}
      - {verb: setIfAbsent, path: [c], value: 1}
  want: {object: '{"a": false, "b": "", "c": 1}', operations: 1}

- name: null can be set
  request: {handler: edit, object: '{"a": 1}'}
  params: {edits: [{verb: set, path: [a], value: null}]}
  want: {object: '{"a": null}', operations: 1}

- name: deleting a list's first item is one operation
  request: {handler: edit, object: '{"l": ["a", "b", "c", "d"]}'}
  params: {edits: [{verb: delete, path: [l, 0]}]}
  want: {object: '{"l": ["b", "c", "d"]}', operations: 1}

- name: several items go from a list
  request: {handler: edit, object: '{"l": ["a", "b", "c", "d"]}'}
  params: {edits: [{verb: delete, path: [l, 1]}, {verb: delete, path: [l, 1]}]}
  want: {object: '{"l": ["a", "d"]}', operations: 2}

- name: upsert replaces by name, in place, or appends
  request: {handler: edit, object: '{"l": [{"name": "a", "v": 1}, {"name": "b"}]}'}
  params: {edits: [{verb: upsert, path: [l], value: {name: a, w: 2}}, {verb: upsert, path: [l], value: {name: c}}]}
  want: {object: '{"l": [{"name": "a", "w": 2}, {"name": "b"}, {"name": "c"}]}', operations: 3}

- name: appendIfAbsent leaves a namesake or an equal item alone
  request: {handler: edit, object: '{"l": [{"name": "a", "v": 1}, {"key": "k", "op": "x"}]}'}
  params:
    edits:
      - {verb: appendIfAbsent, path: [l], value: {name: a, v: 2}}
      - {verb: appendIfAbsent, path: [l], value: {op: x, key: k}}
  want: {response: {allow: {}}}

- name: an edit below a string fails, names the field and quotes nothing
  request: {handler: edit, object: '{"spec": {"password": "hunter2"}}'}
  params: {edits: [{verb: set, path: [spec, password, a], value: 1}]}
  want: {status: INTERNAL, mentions: spec.password, hides: hunter2}

- name: an edit beyond a list's end fails
  request: {handler: edit, object: '{"list": [1]}'}
  params: {edits: [{verb: set, path: [list, 3], value: 1}]}
  want: {status: INTERNAL, mentions: list}

- name: an upsert without a name fails
  request: {handler: edit, object: "{}"}
  params: {edits: [{verb: upsert, path: [list], value: {v: 1}}]}
  want: {status: INTERNAL, mentions: list}

- name: every container of a workload is edited
  request:
    handler: inject
    object: &workload >-
      {"metadata": {}, "spec": {"template": {"spec": {"initContainers": [{"name": "a"}],
      "containers": [{"name": "b", "env": [{"name": "HTTPS_PROXY", "value": "old"}, {"name": "Z"}]}]}}}}
  want:
    object: &injected >-
      {"metadata": {"labels": {"example.com/proxied": "true"}}, "spec": {"template": {"spec": {
      "initContainers": [{"name": "a", "env": [{"name": "HTTPS_PROXY", "value": "proxy:3128"}]}],
      "containers": [{"name": "b", "env": [{"name": "HTTPS_PROXY", "value": "proxy:3128"}, {"name": "Z"}]}]}}}}
    operations: 3

- name: a mutator leaves its own output alone
  request: {handler: inject, object: *injected}
  want: {response: {allow: {}}}

- name: edits on a delete are dropped with a warning
  request: {handler: inject, operation: OPERATION_DELETE, oldObject: *workload}
  want: {response: {allow: {}, warnings: ["edits were dropped: the object is being deleted"]}}

- name: a validator that edits fails
  request: {handler: inject, phase: PHASE_VALIDATE, object: *workload}
  want: {status: FAILED_PRECONDITION}
