package certs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/admission/watch"
)

const (
	// A Secret that is not filled is tried more often: someone is waiting for it.
	filledInterval   = 15 * time.Second
	unfilledInterval = 3 * time.Second
	passTimeout      = time.Minute
)

// Issuer keeps the certificates of deciders behind Services issued.
type Issuer struct {
	Certificates *Store
	Client       kubernetes.Interface
	Deciders     func() []*pipeline.Decider
	// Changed is raised when Deciders has changed.
	Changed watch.Signal
	Log     *slog.Logger

	faults sync.Map // DeciderSecret to error
}

// Run fills the teams' Secrets until the context ends.
func (i *Issuer) Run(ctx context.Context) {
	for {
		rotated, interval := i.Certificates.Changed(), filledInterval
		if !i.pass(ctx) {
			interval = unfilledInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-rotated:
		case <-i.Changed:
		case <-time.After(interval):
		}
	}
}

// pass reports whether every Secret is filled.
func (i *Issuer) pass(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	done, filled := map[DeciderSecret]bool{}, true
	for _, d := range i.Deciders() {
		secret, needed := secretOf(d)
		if !needed || done[secret] {
			continue
		}
		done[secret] = true
		if err := i.Certificates.FillSecret(ctx, i.Client, secret); err == nil {
			i.faults.Delete(secret)
		} else if filled = false; ctx.Err() == nil {
			if _, known := i.faults.Swap(secret, err); !known {
				i.Log.Warn("a decider's certificate was not issued", "decider", d.Name, "error", err)
			}
		}
	}
	for secret := range i.faults.Range {
		if !done[secret.(DeciderSecret)] {
			i.faults.Delete(secret)
		}
	}
	return filled
}

// Fault returns why a decider's Secret could not be filled at the last try.
func (i *Issuer) Fault(d *pipeline.Decider) error {
	secret, _ := secretOf(d)
	fault, _ := i.faults.Load(secret)
	err, _ := fault.(error)
	return err
}

func secretOf(d *pipeline.Decider) (secret DeciderSecret, needed bool) {
	if secret.Name = d.Spec.Endpoint.IssuedSecret(); secret.Name != "" {
		secret.Namespace, secret.Service = d.Spec.Endpoint.Service.Namespace, d.Spec.Endpoint.Service.Name
	}
	return secret, secret.Name != ""
}
