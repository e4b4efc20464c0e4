package install_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// secretLag is how stale a mounted Secret may be. A rotation has to allow for it.
const secretLag = 1500 * time.Millisecond

// sandbox is one Pod of a Deployment, as far as a folder can be one.
type sandbox struct {
	corev1.PodSpec
	dir string
	// relocate turns a path in the Pod into one on this machine.
	relocate func(string) string
	close    func()
}

// newSandbox stands in for the kubelet: it mounts the volumes of a stored
// Deployment's main container, and keeps Secrets among them current.
func (c cluster) newSandbox(namespace, deployment string) *sandbox {
	c.t.Helper()
	stored, err := c.admin.AppsV1().Deployments(namespace).Get(c.ctx(), deployment, metav1.GetOptions{})
	require.NoError(c.t, err)
	s := &sandbox{PodSpec: stored.Spec.Template.Spec}
	s.dir, err = os.MkdirTemp(c.dir, "pod-")
	require.NoError(c.t, err)

	var paths []string
	for _, mount := range s.Containers[0].VolumeMounts {
		paths = append(paths, mount.MountPath, filepath.Join(s.dir, mount.Name))
	}
	s.relocate = strings.NewReplacer(paths...).Replace

	mounted := map[string]map[string]string{}
	refresh := func(ctx context.Context, volume corev1.Volume) error {
		files, err := c.contents(ctx, namespace, volume)
		if before, known := mounted[volume.Name]; err != nil || known && maps.Equal(before, files) {
			return err
		}
		mounted[volume.Name] = files
		return s.mount(volume.Name, files)
	}
	for _, volume := range s.Volumes {
		require.NoError(c.t, refresh(c.ctx(), volume))
	}
	secrets := slices.DeleteFunc(slices.Clone(s.Volumes), func(v corev1.Volume) bool { return v.Secret == nil })
	s.close = c.repeat(secretLag, func(ctx context.Context) {
		for _, volume := range secrets {
			_ = refresh(ctx, volume) // a kubelet too keeps the last files
		}
	})
	return s
}

func (c cluster) contents(ctx context.Context, namespace string, volume corev1.Volume) (map[string]string, error) {
	switch {
	case volume.ConfigMap != nil:
		stored, err := c.admin.CoreV1().ConfigMaps(namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		return stored.Data, err
	case volume.Secret != nil:
		stored, err := c.admin.CoreV1().Secrets(namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		files := map[string]string{}
		for name, content := range stored.Data {
			files[name] = string(content)
		}
		return files, err
	}
	return nil, nil
}

// mount replaces all of a volume's files at once, through a link.
func (s *sandbox) mount(volume string, files map[string]string) error {
	version, err := os.MkdirTemp(s.dir, "files-")
	if err != nil {
		return err
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(version, name), []byte(s.relocate(content)), 0o600))
	}
	return errors.Join(err, os.Symlink(version, version+".link"), os.Rename(version+".link", filepath.Join(s.dir, volume)))
}

// command returns a container of the gateway's image as a process.
func (s *sandbox) command(container corev1.Container) testbed.Command {
	command := testbed.Command{Path: postern, LogDir: s.dir}
	for _, arg := range container.Args {
		command.Args = append(command.Args, s.relocate(arg))
	}
	for _, variable := range container.Env {
		command.Env = append(command.Env, variable.Name+"="+s.relocate(variable.Value))
	}
	return command
}

// repeat does something in the background until stop is called or the cluster ends.
func (c cluster) repeat(interval time.Duration, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(c.owner.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, do, interval)
	}()
	stop = func() { cancel(); <-done }
	c.owner.Cleanup(stop)
	return stop
}
