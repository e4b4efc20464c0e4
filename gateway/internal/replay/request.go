package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	"github.com/postern-dev/postern/gateway/internal/trial"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// decideAgain puts a recorded request to one decider. It goes through the pipeline, so
// that new rules, selectors, exemptions and grants count.
func decideAgain(ctx context.Context, pipeline admit.Pipeline, recorded *pb.DecisionRequest, u *understudy) (*pb.Decision, error) {
	d := *u.Decider
	if u.seesTheSame {
		d.Caller = verbatim{d.Caller, recorded}
	}
	pipeline.Cluster = past{recorded}
	outcome, err := pipeline.Admit(ctx, arrived(recorded), d.Spec.Phase, admit.Seats([]*admit.Decider{&d}, d.Spec.Phase))
	if err != nil {
		return nil, err
	}
	if len(outcome.Results) == 0 {
		return nil, errors.New("the request reaches no decider")
	}
	return trial.DecisionOf(outcome.Results[0]), nil
}

// arrived undoes a projection.
func arrived(r *pb.DecisionRequest) *admit.Request {
	request := &admit.Request{
		UID: r.GetUid(), Operation: r.GetOperation(), Resource: r.GetResource(), Subresource: r.GetSubresource(), Kind: r.GetKind(),
		Requested: r.GetRequested(), Namespace: r.GetNamespace(), Name: r.GetName(), User: r.GetUser(), Options: r.GetOptions(),
		Object: jsondoc.Trust(r.GetObject()), OldObject: jsondoc.Trust(r.GetOldObject()), DryRun: true, Explain: true,
	}
	via := r.GetVia()
	if via == nil {
		return request
	}
	request.Operation, request.Subresource, request.Object = via.GetOperation(), via.GetSubresource(), jsondoc.Trust(via.GetObject())
	if !carriesParent(request.Subresource) {
		request.Kind, request.OldObject = r.GetRequested().GetKind(), nil
	}
	if request.Subresource == subresource.Scale {
		request.OldObject = request.Object.Clone() // a projection takes the old count from the parent
	}
	return request
}

// verbatim sends what was recorded. The pipeline cannot work out again what came of
// hidden values, such as which of a Secret's keys changed.
type verbatim struct {
	admit.Caller
	recorded *pb.DecisionRequest
}

func (v verbatim) Decide(ctx context.Context, rebuilt *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	if rebuilt.GetSubresource() != v.recorded.GetSubresource() {
		return v.Caller.Decide(ctx, rebuilt) // new rules take it by another route
	}
	request := proto.CloneOf(v.recorded)
	request.Handler, request.Params, request.Phase = rebuilt.GetHandler(), rebuilt.GetParams(), rebuilt.GetPhase()
	request.DryRun, request.TimeLeft, request.TraceContext = true, rebuilt.GetTimeLeft(), nil
	return v.Caller.Decide(ctx, request)
}

// past is the cluster as far as a recorded request shows it.
type past struct{ request *pb.DecisionRequest }

// CachedNamespace implements admit.Cluster.
func (p past) CachedNamespace(string) *pb.NamespaceInfo { return p.request.GetNamespaceInfo() }

// Get implements admit.Cluster.
func (p past) Get(_ context.Context, resource *pb.Resource, _, name string) (*jsondoc.Node, error) {
	r := p.request
	switch parent := cmp.Or(r.GetParent(), r.GetOldObject()); {
	case proto.Equal(resource, r.GetResource()) && parent != "":
		return jsondoc.Trust(parent), nil
	case proto.Equal(resource, admit.Definitions()) && r.GetVia() != nil:
		return p.definition()
	}
	return nil, fmt.Errorf("%s %q is not in the recording", resource.GetResource(), name)
}

// definition says where a custom resource keeps its count: at the one place that a
// projected scale has changed.
func (p past) definition() (*jsondoc.Node, error) {
	path := jsondoc.Path{"spec", "replicas"}
	if changes := jsondoc.Changes(jsondoc.Trust(p.request.GetOldObject()), jsondoc.Trust(p.request.GetObject())); len(changes) > 0 {
		path = changes[0]
	}
	version := map[string]any{
		"name":         p.request.GetResource().GetVersion(),
		"subresources": map[string]any{"scale": map[string]string{"specReplicasPath": "." + strings.Join(path, ".")}},
	}
	return jsondoc.From(map[string]any{"spec": map[string]any{"versions": []any{version}}})
}

func carriesParent(name string) bool {
	projection, _ := subresource.Find(name)
	return projection.CarriesParent
}
