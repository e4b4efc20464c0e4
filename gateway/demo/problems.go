package main

// problem is one thing that goes wrong with ordinary admission webhooks.
type problem struct {
	title    string
	ordinary string // what goes wrong
	postern  string // what happens instead
	policy   string // the Deciders involved, in words
	steps    []step
}

// step is one recorded review and the outcome that it must have.
type step struct {
	story  string
	review string // a file in gateway/testdata/reviews
	path   string // /mutate or /validate
	want   outcome
}

// outcome is what a step must bring about.
type outcome struct {
	code    int32  // the HTTP status of a denial; 0 if allowed
	says    string // part of the denial or of a warning
	patches string // part of the patch; "" if there must be none
	ledger  string // the inventory's new entry; "" if there must be none
}

func problems() []problem {
	return []problem{{
		title: "Eviction",
		ordinary: "kubectl drain does not delete a Pod: it posts an Eviction, which has none of the Pod's labels. " +
			"A webhook that selects database Pods by label is never called, and the database goes down.",
		postern: "The gateway looks up the Pod. The selector sees the Pod's labels, and the decider gets the Pod.",
		policy:  "protect-databases holds Pods labelled interceptDBSetPodEvictions=true (deploy/examples/eviction-guard.yaml).",
		steps: []step{{
			story:  "kubectl drain reaches a Pod with that label. On a 429 it waits and tries again.",
			review: "pods.eviction.CREATE.drain.json", path: "/validate",
			want: outcome{code: 429, says: "protect-databases"},
		}, {
			story:  "The same request, for a Pod without the label.",
			review: "pods.eviction.CREATE.json", path: "/validate",
		}},
	}, {
		title: "Scale",
		ordinary: "kubectl scale and autoscalers write to deployments/scale, which holds only a number. " +
			"A webhook on Deployments is never called, so its budget is bypassed.",
		postern: "A rule on Deployments also sees a scale, as an update of the whole Deployment by the real user.",
		policy:  "memory-budget keeps replicas × memory within 2Gi. Its rule names only deployments (gateway/demo/deciders.yaml).",
		steps: []step{{
			story:  "A new image for a Deployment of 3 Pods with 640Mi each.",
			review: "deployments.UPDATE.json", path: "/validate",
		}, {
			story:  "kubectl scale takes it to 5 Pods.",
			review: "deployments.scale.UPDATE.json", path: "/validate",
			want: outcome{code: 403, says: "memory-budget"},
		}},
	}, {
		title: "Dry run",
		ordinary: "A webhook with side effects either breaks --dry-run=server or acts on it for real. " +
			"Even a careful one is misled by a dry-run drain, whose review says dryRun=false.",
		postern: "Registration is generated and always safe for dry runs, and deciders get one true dry_run flag.",
		policy: "aws-identity gives Pods an AWS role (deploy/examples/pod-identity.yaml). " +
			"inventory, a team's own decider, labels Pods and writes a ledger (gateway/demo/inventory.go).",
		steps: []step{{
			story:  "A Pod is created for real.",
			review: "pods.CREATE.json", path: "/mutate",
			want: outcome{patches: "AWS_ROLE_ARN", ledger: "CREATE of Pod checkout-0, team payments"},
		}, {
			story:  "With --dry-run=server it gets the same changes, and no ledger entry.",
			review: "pods.CREATE.dryrun.json", path: "/mutate",
			want: outcome{patches: "AWS_ROLE_ARN", says: "dry run"},
		}, {
			story:  "kubectl drain --dry-run=server hides its flag inside the Eviction.",
			review: "pods.eviction.CREATE.drain-dryrun.json", path: "/mutate",
			want: outcome{says: "dry run"},
		}},
	}, {
		title: "Delete",
		ordinary: "A DELETE has no object. A mutating handler that reads it crashes, " +
			"and one that patches it fails the request, so the Pod cannot be deleted.",
		postern: "The SDK hands over the object that exists, and a patch on a DELETE never reaches the API server.",
		policy:  "inventory again: it reads the Pod's team and sets a label, whatever the operation.",
		steps: []step{{
			story:  "kubectl delete pod. The decider finds the team, and its edit does no harm.",
			review: "pods.DELETE.json", path: "/mutate",
			want: outcome{ledger: "DELETE of Pod checkout-1, team payments"},
		}},
	}, {
		title: "Field guard",
		ordinary: `"This account may change only two Node labels" takes code to decode both Nodes, ` +
			"scrub managedFields and the like, and compare. It still misses labels written through nodes/status.",
		postern: "The request lists the changed fields, without the bookkeeping, so the policy is a list of paths.",
		policy:  "aws-node-labels lets aws-node change two vpc.amazonaws.com labels (deploy/examples/field-guard.yaml).",
		steps: []step{{
			story:  "aws-node changes vpc.amazonaws.com/has-trunk-attached.",
			review: "nodes.UPDATE.aws-node.json", path: "/validate",
		}, {
			story:  "It sets another label, through the Node's status.",
			review: "nodes.status.UPDATE.aws-node-label.json", path: "/validate",
			want: outcome{code: 403, says: "via-status"},
		}},
	}}
}
