package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/internal/builtin"
	"github.com/postern-dev/postern/gateway/internal/manifest"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Library holds manifests that requests may refer to. Each request is lent only those
// that concern it, and can then travel to a gateway.
type Library struct {
	named       map[place][]string
	namespaces  map[string]string
	definitions []definition
}

type place struct{ namespace, name string }

type definition struct{ group, kind, plural, text string }

// NewLibrary checks and indexes manifests. Of two with one identity the later counts.
func NewLibrary(documents []manifest.Document) (*Library, error) {
	types := &catalog{builtIn: BuiltIn()}
	for _, document := range documents {
		_, unknown := types.byKind(kindOf(document.Object))
		if err := cmp.Or(builtin.Check(document.Object), unknown); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Source, err)
		}
	}
	return index(documents), nil
}

func index(documents []manifest.Document) *Library {
	l := &Library{named: map[place][]string{}, namespaces: map[string]string{}}
	for _, document := range slices.Backward(documents) {
		object, text := document.Object, document.Object.JSON()
		at := place{namespaceOf(object), nameOf(object)}
		if at.name != "" && doorOf(object) == "" {
			l.named[at] = append(l.named[at], text)
		}
		switch kind, spec := kindOf(object), object.Get("spec"); {
		case kind.Group == "" && kind.Kind == namespaceKind:
			l.namespaces[at.name] = cmp.Or(l.namespaces[at.name], text)
		case kind.Kind == definitionKind:
			l.definitions = append(l.definitions, definition{spec.Get("group").Text(), spec.Get("names", "kind").Text(), spec.Get("names", "plural").Text(), text})
		}
	}
	return l
}

// Lend adds a request's namespace, definition and namesakes to its objects.
func (l *Library) Lend(request *pb.ReviewRequest) {
	object := jsondoc.Trust(request.GetObject())
	at := place{cmp.Or(namespaceOf(object), request.GetNamespace(), "default"), cmp.Or(nameOf(object), request.GetName())}
	kind := kindOf(object)
	resource := resourceWord(request)
	if recorded := object.Get("request"); kind.Kind == reviewKind {
		at, resource = place{recorded.Get("namespace").Text(), recorded.Get("name").Text()}, recorded.Get("resource", "resource").Text()
		at.name = subresource.ParentName(recorded.Get("subResource").Text(), at.name)
	}

	texts := []string{l.namespaces[at.namespace]}
	for _, d := range l.definitions {
		if d.group == kind.Group && d.kind == kind.Kind || d.plural == resource || strings.EqualFold(d.kind, resource) {
			texts = append(texts, d.text)
		}
	}
	creates := request.GetOperation() <= opCreate && len(subresourcesIn(request, doorOf(object))) == 0 && kind.Kind != reviewKind
	if !creates {
		texts = slices.Concat(texts, l.named[at], l.named[place{name: at.name}])
	}
	for _, text := range texts {
		// An object that stood in for its own stored version would hide what an update changes.
		if text != "" && text != request.GetObject() {
			request.Objects = append(request.Objects, text)
		}
	}
}

// resourceWord returns a request's resource without its group and subresource.
func resourceWord(request *pb.ReviewRequest) string {
	resource := strings.ToLower(request.GetResource()) + "/"
	return resource[:strings.IndexAny(resource, "./")]
}
