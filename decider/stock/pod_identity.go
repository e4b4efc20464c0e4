package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/postern-dev/postern/decider"
)

// The names that EKS uses, so that a Pod never gets a second token.
const (
	tokenVolume  = "aws-iam-token"
	tokenDir     = "/var/run/secrets/eks.amazonaws.com/serviceaccount"
	tokenSeconds = 24 * 60 * 60
)

var roleARN = regexp.MustCompile(`^arn:[a-z-]+:iam::\d+:role/\S+$`)

type podIdentityParams struct {
	// Roles maps "namespace/serviceaccount" to a role's ARN.
	Roles map[string]string `json:"roles"`
	// Audience is the token's.
	Audience string `json:"audience"`
}

func (p *podIdentityParams) Validate() error {
	if len(p.Roles) == 0 {
		return errors.New("roles: map at least one namespace/serviceaccount to a role ARN")
	}
	for _, key := range slices.Sorted(maps.Keys(p.Roles)) {
		namespace, account, _ := strings.Cut(key, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(account)) > 0 {
			return fmt.Errorf("roles: the key %q is not namespace/serviceaccount", key)
		}
		if !roleARN.MatchString(p.Roles[key]) {
			return fmt.Errorf("roles[%s]: %q is not like arn:aws:iam::111122223333:role/NAME", key, p.Roles[key])
		}
	}
	p.Audience = cmp.Or(p.Audience, "sts.amazonaws.com")
	return nil
}

// injectIdentity gives a Pod's containers what an AWS SDK needs to assume the
// role of its service account.
func injectIdentity(_ context.Context, req *decider.Request, params podIdentityParams) decider.Result {
	if kindOf(req) != "Pod" || req.Operation == decider.Delete {
		return decider.Allow()
	}
	pod := req.Object()
	spec := pod.Get("spec")
	account := cmp.Or(spec.Get("serviceAccountName").Text(), spec.Get("serviceAccount").Text(), "default")
	role, mapped := params.Roles[req.Namespace+"/"+account]
	// The API server refuses a mirror Pod that has a token volume.
	if !mapped || pod.Get("metadata", "annotations", corev1.MirrorPodAnnotationKey).Exists() {
		return decider.Allow()
	}

	containers := slices.Collect(pod.Containers())
	if req.Operation == decider.Update {
		// All else in a Pod that exists is immutable, its volumes too.
		existing := namesOf(req.OldObject().Get("spec", "ephemeralContainers").Items())
		containers = slices.DeleteFunc(slices.Collect(spec.Get("ephemeralContainers").Items()), func(c decider.Value) bool {
			return existing[c.Get("name").Text()]
		})
	} else {
		spec.Get("volumes").AppendIfAbsent(projectedToken(params.Audience))
	}
	volume := spec.Get("volumes").Named(tokenVolume)
	if len(containers) == 0 || !volume.Exists() {
		return decider.Allow()
	}
	file := tokenFile(volume)
	if file == "" {
		req.Warn("no AWS identity was added: the Pod's own volume " + tokenVolume + " holds no service account token")
		return decider.Allow()
	}
	for _, container := range containers {
		dir := mountToken(container)
		if dir == "" {
			req.Warn(fmt.Sprintf("container %q got no AWS identity: it has a mount of its own at %s", container.Get("name").Text(), tokenDir))
			continue
		}
		container.Get("env").AppendIfAbsent(corev1.EnvVar{Name: "AWS_ROLE_ARN", Value: role})
		container.Get("env").AppendIfAbsent(corev1.EnvVar{Name: "AWS_WEB_IDENTITY_TOKEN_FILE", Value: path.Join(dir, file)})
	}
	return decider.Allow()
}

func projectedToken(audience string) corev1.Volume {
	token := &corev1.ServiceAccountTokenProjection{Audience: audience, ExpirationSeconds: new(int64(tokenSeconds)), Path: "token"}
	projected := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}}
	return corev1.Volume{Name: tokenVolume, VolumeSource: corev1.VolumeSource{Projected: projected}}
}

// tokenFile returns the token's path within a volume, or "" if it holds none.
func tokenFile(volume decider.Value) string {
	for source := range volume.Get("projected", "sources").Items() {
		if file := source.Get("serviceAccountToken", "path").Text(); file != "" {
			return file
		}
	}
	return ""
}

// mountToken returns where a container has the token's volume, after mounting it
// if need be, or "" if the place is taken.
func mountToken(container decider.Value) string {
	mounts, taken := container.Get("volumeMounts"), false
	for mount := range mounts.Items() {
		dir := mount.Get("mountPath").Text()
		whole := mount.Get("subPath").Text() == "" && mount.Get("subPathExpr").Text() == ""
		if mount.Get("name").Text() == tokenVolume && whole {
			return dir
		}
		taken = taken || strings.HasPrefix(path.Clean(dir)+"/", tokenDir+"/")
	}
	if taken {
		return ""
	}
	mounts.Append(corev1.VolumeMount{Name: tokenVolume, MountPath: tokenDir, ReadOnly: true})
	return tokenDir
}
