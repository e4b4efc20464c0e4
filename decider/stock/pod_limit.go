package stock

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/postern-dev/postern/decider"
)

// limit is the most of one resource that a Pod may use.
type limit struct {
	amount    resource.Quantity
	unlimited []decider.Value // the containers that amount leaves out
}

// podLimit adds up as the scheduler does. Init containers run one at a time,
// each beside the sidecars before it; the rest run together. A limit on the Pod
// replaces its containers', and overhead comes on top.
func podLimit(pod decider.Value, name string) (l limit) {
	limitOf := func(holder decider.Value) resource.Quantity {
		amount, _ := parseQuantity(holder.Get("resources", "limits", name).JSON())
		return amount
	}
	// To the kubelet, a limit of zero is no limit.
	if l.amount = limitOf(pod); l.amount.IsZero() {
		var startup resource.Quantity
		for _, list := range []string{"initContainers", "containers"} {
			for container := range pod.Get(list).Items() {
				amount := limitOf(container)
				if amount.IsZero() {
					l.unlimited = append(l.unlimited, container)
				}
				if list == "containers" || container.Get("restartPolicy").Text() == "Always" {
					l.amount.Add(amount)
				} else if amount.Add(l.amount); amount.Cmp(startup) > 0 {
					startup = amount
				}
			}
		}
		if startup.Cmp(l.amount) > 0 {
			l.amount = startup
		}
	}
	overhead, _ := parseQuantity(pod.Get("overhead", name).JSON())
	l.amount.Add(overhead)
	return l
}

// plainQuantity bounds digits and exponent: arithmetic on 1e999999999 would not
// end, and a custom resource may hold any string.
var plainQuantity = regexp.MustCompile(`^\+?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([a-zA-Z]{0,2}|[eE][-+]?\d{1,2})$`)

// parseQuantity reads a JSON string or number that is a quantity and not
// negative. For anything else it returns zero and false.
func parseQuantity(json string) (resource.Quantity, bool) {
	text := strings.Trim(json, `"`)
	if !plainQuantity.MatchString(text) {
		return resource.Quantity{}, false
	}
	amount, err := resource.ParseQuantity(text)
	return amount, err == nil
}

// times never overflows: a Quantity grows into a big number.
func times(amount resource.Quantity, n int64) resource.Quantity {
	product := amount.DeepCopy()
	product.Mul(n)
	return product
}

func spell(amount resource.Quantity) string {
	// Beyond the largest suffix, String drops the zeros that it cannot name.
	if amount.CmpInt64(math.MaxInt64) > 0 {
		return fmt.Sprintf("%.3g", amount.AsApproximateFloat64())
	}
	return amount.String()
}
