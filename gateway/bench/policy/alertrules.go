package policy

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// AlertRules is a custom resource in the shape of Prometheus's rule files.
type AlertRules struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Groups []AlertGroup `json:"groups"`
	} `json:"spec"`
}

// AlertGroup is rules that are evaluated together.
type AlertGroup struct {
	Name  string      `json:"name"`
	Rules []AlertRule `json:"rules"`
}

// AlertRule is one alert.
type AlertRule struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	For         string            `json:"for"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// DeepCopyObject implements runtime.Object.
func (a *AlertRules) DeepCopyObject() runtime.Object {
	c := &AlertRules{TypeMeta: a.TypeMeta, ObjectMeta: *a.DeepCopy()}
	for _, group := range a.Spec.Groups {
		group.Rules = slices.Clone(group.Rules)
		for i, rule := range group.Rules {
			group.Rules[i].Labels, group.Rules[i].Annotations = maps.Clone(rule.Labels), maps.Clone(rule.Annotations)
		}
		c.Spec.Groups = append(c.Spec.Groups, group)
	}
	return c
}
