package match

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// exemption is one of a Decider's, compiled. What it does not list is nil.
type exemption struct {
	*v1alpha1.Exemption
	users, namespaces, names *regexp.Regexp
	objects                  labels.Selector
}

func compileExemptions(written []v1alpha1.Exemption) (compiled []exemption, err error) {
	for i := range written {
		e := exemption{Exemption: &written[i]}
		var faults [4]error
		e.users, faults[0] = wildcards(e.Users)
		e.namespaces, faults[1] = wildcards(e.Namespaces)
		e.names, faults[2] = wildcards(e.Names)
		e.objects, faults[3] = selector(e.ObjectSelector)
		if at := slices.IndexFunc(faults[:], func(err error) bool { return err != nil }); at >= 0 {
			return nil, fmt.Errorf("spec.exemptions[%d].%s: %w", i, []string{"users", "namespaces", "names", "objectSelector"}[at], faults[at])
		}
		compiled = append(compiled, e)
	}
	return compiled, nil
}

func wildcards(patterns []string) (*regexp.Regexp, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	var quoted []string
	for _, pattern := range patterns {
		quoted = append(quoted, strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`))
	}
	return regexp.Compile(`(?s)^(?:` + strings.Join(quoted, "|") + `)$`)
}

// Exemption returns the first exemption in force that covers a request, or nil. A request
// must meet everything that the exemption lists. Its names and labels may be met by any one
// of objects, which are the request's own and then its owners, each with its name.
func (m *Matcher) Exemption(user *pb.User, namespace string, objects iter.Seq2[string, *jsondoc.Node]) *v1alpha1.Exemption {
	for _, e := range m.exemptions {
		if e.coversCaller(user) && meets(e.namespaces, namespace) && (e.Expires == nil || time.Now().Before(e.Expires.Time)) && e.coversOneOf(objects) {
			return e.Exemption
		}
	}
	return nil
}

func meets(patterns *regexp.Regexp, name string) bool {
	return patterns == nil || name != "" && patterns.MatchString(name)
}

func (e *exemption) coversCaller(user *pb.User) bool {
	return User(e.Users, e.Groups, user) || e.users != nil && meets(e.users, user.GetName())
}

func (e *exemption) coversOneOf(objects iter.Seq2[string, *jsondoc.Node]) bool {
	for name, object := range objects {
		if meets(e.names, name) && (e.objects == nil || object != nil && e.objects.Matches(labels.Set(object.Get("metadata", "labels").StringMap()))) {
			return true
		}
	}
	return false
}
