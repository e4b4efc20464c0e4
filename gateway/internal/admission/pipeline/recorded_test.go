package pipeline_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/postern-dev/postern/gateway/internal/admission/match"
	"github.com/postern-dev/postern/gateway/internal/testbed/pipelinetest"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

var update = flag.Bool("update", false, "rewrite testdata/requests.txt")

// Each recorded review is shown to a decider on exactly what it is about, and to one
// on its parent. The objects are compared with what plain decoding makes of the
// recording; the rest is in a file that was checked by reading.
func TestEveryRecordedReviewNormalizes(t *testing.T) {
	var report strings.Builder
	for _, name := range pipelinetest.Names(t) {
		t.Run(name, func(t *testing.T) {
			c := pipelinetest.Recorded(t, name)
			recorded := c.Review.Get("request")
			resource, sub := recorded.Get("resource", "resource").Text(), recorded.Get("subResource").Text()
			if resource == "bindings" {
				resource, sub = "pods", "binding"
			}
			fmt.Fprintln(&report, name)
			outcome := c.Run(pipelinetest.Decider(t, "probe", pipelinetest.Allow(), pipelinetest.Rules(`"*"`, strings.TrimSuffix(resource+"/"+sub, "/")), "includeSubresources: []"))
			if strings.HasSuffix(name, ".missingparent") {
				fmt.Fprintf(&report, "  refused: %v\n", *outcome.Refusal)
				return
			}
			require.Len(t, outcome.Results, 1)
			direct := outcome.Results[0].Request
			assert.Equal(t, recorded.Get("uid").Text(), direct.GetUid())
			assert.Equal(t, recorded.Get("userInfo", "groups").Strings(), direct.GetUser().GetGroups())
			assert.Equal(t, recorded.Get("userInfo", "extra").Len(), len(direct.GetUser().GetExtra()))
			assert.Equal(t, expected(t, recorded.Get("object").JSON()), plain(t, direct.GetObject()))
			assert.Equal(t, expected(t, recorded.Get("oldObject").JSON()), plain(t, direct.GetOldObject()))
			assert.Equal(t, plain(t, recorded.Get("options").JSON()), plain(t, direct.GetOptions()))
			parent := c.Cluster.Parent
			if sub != "" && parent == nil {
				parent = recorded.Get("oldObject")
				assert.Empty(t, c.Cluster.Reads(), "the request holds its parent")
			}
			assert.Equal(t, expected(t, parent.JSON()), plain(t, direct.GetParent()))
			fmt.Fprintln(&report, "  as sent:  ", summary(direct))

			if sub == "" {
				return
			}
			if projected := c.Seen(pipelinetest.Rules(`"*"`, resource), `includeSubresources: ["*"]`); projected != nil {
				assert.Equal(t, expected(t, parent.JSON()), plain(t, projected.GetOldObject()))
				assert.Equal(t, plain(t, direct.GetObject()), plain(t, projected.GetVia().GetObject()))
				assert.Empty(t, projected.GetParent())
				fmt.Fprintln(&report, "  projected:", summary(projected))
			}
		})
	}
	const golden = "testdata/requests.txt"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(report.String()), 0o600))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), report.String())
}

func summary(r *pb.DecisionRequest) string {
	resource := func(resource *pb.Resource, sub string) string {
		return strings.Trim(resource.GetGroup()+"/"+resource.GetVersion()+"/"+resource.GetResource()+"/"+sub, "/")
	}
	text := fmt.Sprintf("%s %s %s %s/%s by %s", match.OperationName(r.GetOperation()), resource(r.GetResource(), r.GetSubresource()),
		r.GetKind().GetKind(), r.GetNamespace(), r.GetName(), r.GetUser().GetName())
	if requested := resource(r.GetRequested().GetResource(), r.GetRequested().GetSubresource()); requested != resource(r.GetResource(), r.GetSubresource()) {
		text += " requested=" + requested
	}
	for _, flag := range []struct {
		name string
		set  bool
	}{{"dry-run", r.GetDryRun()}, {"finalizing", r.GetFinalizing()}, {"terminating", r.GetNamespaceInfo().GetTerminating()}} {
		if flag.set {
			text += " " + flag.name
		}
	}
	if len(r.GetChanges()) > 0 {
		text += " changes=" + strings.Join(r.GetChanges(), ",")
	}
	return text
}

func plain(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if text != "" {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&object))
	}
	return object
}

// expected normalizes an object without any of the gateway's code.
func expected(t *testing.T, text string) map[string]any {
	object := plain(t, text)
	unstructured.RemoveNestedField(object, "metadata", "managedFields")
	switch object["kind"] {
	case "Scale":
		if spec := object["spec"].(map[string]any); spec["replicas"] == nil || spec["replicas"] == json.Number("-2147483648") {
			spec["replicas"] = json.Number("0")
		}
	case "Secret":
		object["data"] = map[string]any{"password": "", "username": ""}
	}
	return object
}
