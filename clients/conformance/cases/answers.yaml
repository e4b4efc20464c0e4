- name: allow
  request: {handler: answer}
  want: {response: {allow: {}}}

- name: an allow carries warnings and audit annotations
  request: {handler: answer}
  params: {message: careful}
  want: {response: {allow: {}, warnings: [careful], auditAnnotations: {message: careful}}}

- name: a denial carries its reason and any text
  request: {handler: answer}
  params: {verdict: deny, reason: 3, message: &text "später \U0001F512 100%\n"}
  want:
    response: {deny: {message: *text, reason: REASON_RETRY_LATER}, warnings: [*text], auditAnnotations: {message: *text}}

- name: a denial without a message is a denial
  request: {handler: answer}
  params: {verdict: deny}
  want: {response: {deny: {}}}

- name: a failure is a status, not a verdict
  request: {handler: answer}
  params: {verdict: fail, message: "the registry is down \U0001F512"}
  want: {status: INTERNAL, mentions: "the registry is down \U0001F512"}

- name: no verdict is a failure
  request: {handler: answer}
  params: {verdict: none}
  want: {status: INTERNAL}

- name: a crash is a failure that does not quote the object
  request: {handler: answer, object: '{"password": "hunter2"}'}
  params: {verdict: crash}
  want: {status: INTERNAL, hides: hunter2}

- name: an unknown handler
  request: {handler: constructor}
  want: {status: NOT_FOUND, mentions: constructor}

- name: no handler named, of several
  want: {status: NOT_FOUND}

- name: bad params
  request: {handler: answer}
  params: {verdcit: deny}
  want: {status: INVALID_ARGUMENT, mentions: verdcit}

- name: a typo in a hand-made request is reported and not quoted
  handMade: true
  request: {handler: answer, parent: '{"password": hunter2}'}
  want: {status: INVALID_ARGUMENT, mentions: parent, hides: hunter2}

- name: violations name the fields of every kind of container
  request:
    handler: check-images
    object: >-
      {"spec": {"ephemeralContainers": [{"image": "c:latest"}], "initContainers": [{"image": "a:latest"}],
      "containers": [{"image": "b:1"}, {"image": "b:l\u0061test"}]}}
  want:
    response:
      deny:
        message: unpinned images
        violations:
          - {field: "spec.initContainers[0].image", message: "must not be :latest"}
          - {field: "spec.containers[1].image", message: "must not be :latest"}
          - {field: "spec.ephemeralContainers[0].image", message: "must not be :latest"}

- name: a CronJob's containers are found
  request:
    handler: check-images
    object: '{"spec": {"jobTemplate": {"spec": {"template": {"spec": {"containers": [{"image": "a:latest"}]}}}}}}'
  want:
    response:
      deny:
        message: unpinned images
        violations: [{field: "spec.jobTemplate.spec.template.spec.containers[0].image", message: "must not be :latest"}]

- name: Check accepts good params
  check: true
  request: {handler: answer}
  params: {verdict: deny, reason: 1}

- name: Check accepts null for no params
  check: true
  request: {handler: inject, params: "null"}

- name: Check refuses an unknown handler
  check: true
  request: {handler: nonesuch}
  want: {status: NOT_FOUND, mentions: nonesuch}

- name: Check refuses an unknown field, also one of the wrong case
  check: true
  request: {handler: answer}
  params: {Verdict: deny}
  want: {status: INVALID_ARGUMENT, mentions: Verdict}

- name: Check refuses true for a number
  check: true
  request: {handler: answer}
  params: {reason: true}
  want: {status: INVALID_ARGUMENT, mentions: reason}

- name: Check refuses params for a handler that takes none
  check: true
  request: {handler: inject}
  params: {extra: 1}
  want: {status: INVALID_ARGUMENT, mentions: extra}
