package stock_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/decider/decidertest"
	"github.com/postern-dev/postern/decider/stock"
)

const (
	role        = "arn:aws:iam::111122223333:role/checkout"
	tokenDir    = "/var/run/secrets/eks.amazonaws.com/serviceaccount"
	tokenVolume = `{name: aws-iam-token, projected: {sources: [{serviceAccountToken: {audience: sts.amazonaws.com, expirationSeconds: 86400, path: token}}]}}`
	identity    = `volumeMounts: [{name: aws-iam-token, mountPath: ` + tokenDir + `, readOnly: true}],
		env: [{name: AWS_ROLE_ARN, value: "` + role + `"}, {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: ` + tokenDir + `/token}]`
)

func shopPod(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {generateName: web-, namespace: shop}, spec: {" + spec + "}}"
}

func inject(t *testing.T, req decidertest.Request) decidertest.Outcome {
	t.Helper()
	return decidertest.Idempotent(t, stock.Handlers()["pod-identity"], req.WithParams(`roles: {shop/default: "`+role+`", other/admin: "`+role+`"}`))
}

func TestPodIdentityServesEveryContainer(t *testing.T) {
	create := decidertest.Create(shopPod(`initContainers: [{name: i}], containers: [{name: a}, {name: b}]`))
	want := shopPod(`initContainers: [{name: i, ` + identity + `}], containers: [{name: a, ` + identity + `}, {name: b, ` + identity + `}], volumes: [` + tokenVolume + `]`)
	assert.JSONEq(t, toJSON(t, want), inject(t, create).Object.JSON())
	assert.JSONEq(t, toJSON(t, want), inject(t, create.DryRun()).Object.JSON())

	out := decidertest.Run(t, stock.Handlers()["pod-identity"], create.WithParams(`{audience: vault, roles: {shop/default: "`+role+`"}}`))
	assert.Contains(t, out.Patch, `"audience":"vault"`)
}

func TestPodIdentityKeepsWhatThePodSets(t *testing.T) {
	const own = `volumes: [{name: aws-iam-token, projected: {sources: [{configMap: {}}, {serviceAccountToken: {path: jwt}}]}}],
		containers: [{name: a, volumeMounts: [{name: aws-iam-token, mountPath: /aws}], env: [{name: AWS_ROLE_ARN, value: mine}`
	assert.JSONEq(t, toJSON(t, shopPod(own+`, {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /aws/jwt}]}]`)),
		inject(t, decidertest.Create(shopPod(own+`]}]`))).Object.JSON())

	for _, spec := range []string{
		`containers: [{name: a}], volumes: [{name: aws-iam-token, emptyDir: {}}]`,
		`containers: [{name: a, volumeMounts: [{name: mine, mountPath: ` + tokenDir + `/}]}], volumes: [` + tokenVolume + `]`,
	} {
		out := inject(t, decidertest.Create(shopPod(spec)))
		assert.Empty(t, out.Patch)
		assert.Len(t, out.Warnings, 1)
	}
}

func TestPodIdentityLeavesAlone(t *testing.T) {
	plain := shopPod(`containers: [{name: a}]`)
	for name, req := range map[string]decidertest.Request{
		"an account mapped in another namespace": decidertest.Create(shopPod(`serviceAccountName: admin, containers: [{name: a}]`)),
		"a mirror Pod": decidertest.Create(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: a}]},
			metadata: {namespace: shop, annotations: {kubernetes.io/config.mirror: x}}}`),
		"an update":                    decidertest.Update(plain, plain),
		"debugging without the volume": decidertest.Update(plain, shopPod(`containers: [{name: a}], ephemeralContainers: [{name: e}]`)),
		"a deletion":                   decidertest.Delete(plain),
		"an eviction":                  decidertest.Evict(plain).OnSubresource(),
	} {
		out := inject(t, req)
		assert.Equal(t, "allowed", out.String(), name)
		assert.Empty(t, out.Warnings, name)
	}
}

func TestPodIdentityServesOnlyTheNewEphemeralContainer(t *testing.T) {
	pod := func(added string) string {
		return shopPod(`volumes: [` + tokenVolume + `], containers: [{name: a}], ephemeralContainers: [{name: old}, ` + added + `]`)
	}
	assert.JSONEq(t, toJSON(t, pod(`{name: new, `+identity+`}`)), inject(t, decidertest.Update(pod(""), pod("{name: new}"))).Object.JSON())
}
