// Package watch keeps small, explicit sets of API objects in memory: the gateway's
// own configuration, namespaces and deciders' endpoints. Never workloads.
package watch

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// Named selects one object, which RBAC can grant by name.
func Named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// As keeps an object as its Go type.
func As[T any](object *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
}

// Store follows some objects. What it returns is shared and must not be changed.
type Store[T any] struct {
	items    cache.Store
	informer cache.Controller
}

// item has just enough metadata for the informer.
type item[T any] struct {
	metav1.ObjectMeta
	value *T
}

// Start follows the selected objects until the context ends, keeps what keep makes
// of each, and tells changed whenever one changes.
func Start[T any](ctx context.Context, resource dynamic.ResourceInterface, selection metav1.ListOptions,
	keep func(*unstructured.Unstructured) (*T, error), changed *Notifier,
) *Store[T] {
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		options.FieldSelector, options.LabelSelector = selection.FieldSelector, selection.LabelSelector
		return options
	}
	s := new(Store[T])
	s.items, s.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: plainList{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return resource.List(ctx, selected(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
				return resource.Watch(ctx, selected(options))
			},
		}},
		ObjectType: new(unstructured.Unstructured),
		Transform: func(raw any) (any, error) {
			object, ok := raw.(*unstructured.Unstructured)
			if !ok {
				return raw, nil // already transformed
			}
			value, err := keep(object)
			return &item[T]{metav1.ObjectMeta{Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}, value}, err
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed.Notify() },
			UpdateFunc: func(_, _ any) { changed.Notify() },
			DeleteFunc: func(any) { changed.Notify() },
		},
	})
	go s.informer.RunWithContext(ctx)
	return s
}

// plainList asks for a list and then a watch. A streamed list fails on older etcd.
type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }

// Synced waits for the first full list, and is false if the context ends first.
func (s *Store[T]) Synced(ctx context.Context) bool {
	select {
	case <-s.informer.HasSyncedChecker().Done():
		return true
	case <-ctx.Done():
		return false
	}
}

// Get returns the object with a name, or nil.
func (s *Store[T]) Get(name string) *T {
	if stored, ok, _ := s.items.GetByKey(name); ok {
		return stored.(*item[T]).value
	}
	return nil
}

// List returns all objects, in no order.
func (s *Store[T]) List() []*T {
	var values []*T
	for _, stored := range s.items.List() {
		values = append(values, stored.(*item[T]).value)
	}
	return values
}
