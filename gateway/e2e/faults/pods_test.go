package faults_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestMemoryDoesNotGrowWithThePods(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const few = 100
	many := sized(2000, 20_000)
	name := func(i int) string { return "pod-" + strconv.Itoa(i) }
	each := func(count int, do func(i int) error) {
		var group errgroup.Group
		group.SetLimit(8)
		for i := range count {
			group.Go(func() error { return do(i) })
		}
		require.NoError(t, group.Wait())
	}
	create := func(i int) error {
		pod := newPod(name(i), "pod="+name(i))
		pod.Annotations = map[string]string{"padding": strings.Repeat("x", 6000)} // to the size of a real one
		_, err := e.admin.CoreV1().Pods(e.name).Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	}
	// Only a gateway that has read the Pod can deny with its label.
	visit := func(i int) error {
		for _, err := range []error{e.evict(t.Context(), name(i), metav1.DryRunAll), e.podRequest(name(i), "exec").Param("command", "true").Do(t.Context()).Error()} {
			if err == nil || !strings.HasSuffix(err.Error(), "read "+name(i)) {
				return fmt.Errorf("%s was not denied by its label: %w", name(i), err)
			}
		}
		return nil
	}
	each(few, create)
	stock := e.freeAddr()
	e.startStock(stock)
	e.declare("reader", on("CREATE, CONNECT", "pods/eviction, pods/exec"), `handler: cel, params: {validations: [{expression: "false", messageExpression: "'read ' + parent.metadata.labels.pod"}]}`)
	g := e.start(e.alone("--stock-endpoint=" + stock)...)
	e.eventually(func(t *assert.CollectT) { assert.NoError(t, visit(0)) })
	settle := func() footprint {
		var samples []footprint
		for range 5 {
			each(few, visit)
			samples = append(samples, g.footprint(t))
		}
		return median(samples)
	}
	before := settle()

	each(many-few, func(i int) error { return create(few + i) })
	each(many, visit)

	t.Logf("measured: from %d to %d Pods, in %.0f lookups", few, many, g.metric(t, "postern_lookups_total"))
	e.assertFlat(before, settle())
}
