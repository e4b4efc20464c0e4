// Package scaffold writes new decider projects.
package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

// The suffix keeps Go from taking a template for source, or its folder for a module.
//
//go:embed all:templates
var templates embed.FS

const templateSuffix = ".tmpl"

// Project is a project to be written.
type Project struct {
	Dir, Language string
	// SDK is a checkout, a git URL or a package file. If it is empty, it is the
	// checkout that holds this program.
	SDK string
}

// files are contents by slash-separated path.
type files map[string][]byte

// Languages lists the values of Project.Language.
func Languages() []string { return slices.Sorted(maps.Keys(layouts)) }

// Write writes the project, unless any of its files exists.
func (p Project) Write(ctx context.Context) error {
	layout, known := layouts[p.Language]
	if !known {
		return fmt.Errorf("--lang is %q: it must be one of %s", p.Language, strings.Join(Languages(), ", "))
	}
	if p.Dir == "" {
		return errors.New(`the folder's name is empty: write "." for this one`)
	}
	dir, err := filepath.Abs(p.Dir)
	if err != nil {
		return err
	}
	project, dependency, err := layout.fetch(ctx, p.SDK)
	if err != nil {
		return fmt.Errorf("--sdk: %w", err)
	}
	facts := map[string]string{"Name": nameOf(dir), "Language": p.Language, "SDK": dependency}
	for _, folder := range []string{"common", p.Language} {
		if err := project.render(path.Join("templates", folder), facts); err != nil {
			return err
		}
	}
	return project.writeNew(p.Dir)
}

var notInName = regexp.MustCompile(`^[^a-z]+|[^a-z0-9]+`)

// nameOf makes a name that suits a Decider, a Service, an image and a package.
func nameOf(dir string) string {
	const longest = 40 // leaves room for the suffixes that the chart adds
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), longest)], "-"), "decider")
}

func (f files) render(folder string, facts map[string]string) error {
	parsed, err := template.ParseFS(templates, path.Join(folder, "*"+templateSuffix))
	if err != nil {
		return err
	}
	for _, file := range parsed.Templates() {
		var text bytes.Buffer
		if err := file.Execute(&text, facts); err != nil {
			return err
		}
		f[strings.TrimSuffix(file.Name(), templateSuffix)] = text.Bytes()
	}
	return nil
}

func (f files) writeNew(dir string) error {
	names := slices.Sorted(maps.Keys(f))
	for _, name := range names {
		top, _, _ := strings.Cut(name, "/")
		if _, err := os.Lstat(filepath.Join(dir, top)); err == nil {
			return fmt.Errorf("%s exists, so nothing was written: choose another folder", filepath.Join(dir, top))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range names {
		if err := create(filepath.Join(dir, name), f[name]); err != nil {
			return err
		}
	}
	return nil
}

func create(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
