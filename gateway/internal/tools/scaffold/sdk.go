package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// sdkDir is where a project keeps its copy of the SDK.
const sdkDir = "sdk"

// layout says where a language's SDK is.
type layout struct {
	// root is its folder in a checkout, and sources are the files and folders that it needs there.
	root    string
	sources []string
	// packageName matches the file that "make packages" builds. Go has none.
	packageName *regexp.Regexp
}

var layouts = map[string]layout{
	"go":         {".", []string{"go.mod", "go.sum", "decider", "internal", "proto"}, nil},
	"python":     {"clients/python", []string{"pyproject.toml", "src"}, regexp.MustCompile(`^[\w.-]+\.whl$`)},
	"typescript": {"clients/typescript", []string{"package.json", "tsconfig.json", "src"}, regexp.MustCompile(`^[\w.-]+\.tgz$`)},
}

var (
	gitURL   = regexp.MustCompile(`^(\w+://|[\w.-]+@[\w.-]+:)`)
	unneeded = regexp.MustCompile(`(^|/)(__pycache__|testdata|examples|stock|expression)/|_test\.go$`)
)

// fetch returns the SDK's files, and the path in the project to depend on.
func (l layout) fetch(ctx context.Context, source string) (files, string, error) {
	if source == "" {
		return l.fromOwnCheckout()
	}
	if gitURL.MatchString(source) {
		return l.fromGit(ctx, source)
	}
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return nil, "", err
	case info.IsDir():
		return l.fromCheckout(source, source)
	case l.packageName == nil || !l.packageName.MatchString(info.Name()):
		return nil, "", fmt.Errorf("%s is not a package for this language: Python takes a .whl, TypeScript a .tgz, and Go a checkout or a git URL", source)
	}
	name := path.Join(sdkDir, info.Name())
	content, err := os.ReadFile(source)
	return files{name: content}, name, err
}

func (l layout) fromOwnCheckout() (files, string, error) {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if checkout := filepath.Dir(filepath.Dir(program)); err == nil && isCheckout(checkout) {
		return l.fromCheckout(checkout, checkout)
	}
	return nil, "", errors.New("this program is not in a checkout's bin folder, so name a checkout, a git URL or a package")
}

func (l layout) fromGit(ctx context.Context, url string) (files, string, error) {
	clone, err := os.MkdirTemp("", "postern-new-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(clone)
	if out, err := exec.CommandContext(ctx, "git", "clone", "--quiet", "--depth=1", "--", url, clone).CombinedOutput(); err != nil {
		return nil, "", fmt.Errorf("git clone: %w\n%s", err, strings.TrimSpace(string(out)))
	}
	return l.fromCheckout(clone, "the repository")
}

func (l layout) fromCheckout(checkout, called string) (files, string, error) {
	if !isCheckout(checkout) {
		return nil, "", fmt.Errorf("%s is not a checkout of Postern", called)
	}
	sdk, tree := files{}, os.DirFS(filepath.Join(checkout, l.root))
	for _, source := range l.sources {
		err := fs.WalkDir(tree, source, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && !unneeded.MatchString(name) {
				sdk[path.Join(sdkDir, name)], err = fs.ReadFile(tree, name)
			}
			return err
		})
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", called, err)
		}
	}
	if sums, isGo := sdk[path.Join(sdkDir, "go.sum")]; isGo {
		sdk["go.sum"] = sums
	}
	return sdk, sdkDir, nil
}

func isCheckout(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "proto", "postern", "v1", "decider.proto"))
	return err == nil
}
