// Package manifest reads Kubernetes manifests from files, and turns Decider
// manifests into deciders or into errors that name the file, field and cause.
package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/decider/jsondoc"
)

// Document is one object from a file.
type Document struct {
	// Source is the file and, if it holds more, the object's place in it.
	Source string
	Object *jsondoc.Node
}

// ReadPath reads a file, or the YAML and JSON files in and below a folder.
func ReadPath(path string) ([]Document, error) {
	files, err := Files(path)
	if err != nil {
		return nil, err
	}
	var documents []Document
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		read, err := Read(name, file)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		documents = append(documents, read...)
	}
	return documents, nil
}

// Files lists what ReadPath reads. It follows links, and passes over hidden
// entries: editors' leftovers, and the second copy in a mounted ConfigMap.
func Files(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
		if strings.HasPrefix(entry.Name(), ".") || !isManifest && !isFolder(name, entry) {
			continue
		}
		below, err := Files(name)
		if err != nil {
			return nil, err
		}
		files = append(files, below...)
	}
	return files, nil
}

func isFolder(name string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir()
	}
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// Read reads YAML documents or a run of JSON values, and unpacks Lists.
func Read(name string, input io.Reader) ([]Document, error) {
	text := transform.NewReader(input, unicode.BOMOverride(encoding.UTF8Validator))
	chunks := kubeyaml.NewYAMLReader(bufio.NewReader(text))
	var objects []*jsondoc.Node
	for {
		chunk, err := chunks.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var values []*jsondoc.Node
		if err == nil {
			values, err = decode(chunk)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source(name, len(objects), len(objects) > 0), err)
		}
		objects = append(objects, values...)
	}
	var documents []Document
	for i, object := range objects {
		unpacked, err := unpack(Document{source(name, i, len(objects) > 1), object})
		if err != nil {
			return nil, err
		}
		documents = append(documents, unpacked...)
	}
	return documents, nil
}

func source(name string, index int, several bool) string {
	if !several {
		return name
	}
	return fmt.Sprintf("%s, document %d", name, index+1)
}

// decode keeps JSON as it is spelled, and converts YAML as Kubernetes does.
func decode(chunk []byte) ([]*jsondoc.Node, error) {
	var values []*jsondoc.Node
	if kubeyaml.IsJSONBuffer(chunk) {
		decoder := jsontext.NewDecoder(bytes.NewReader(chunk))
		for {
			value, err := decoder.ReadValue()
			if errors.Is(err, io.EOF) {
				return values, nil
			} else if err != nil && len(values) > 0 {
				return nil, err
			} else if err != nil {
				break // YAML in flow style, or else its parser names the line
			}
			values = append(values, jsondoc.Trust(string(value)))
		}
	}
	data, err := yaml.YAMLToJSONStrict(chunk)
	if value := jsondoc.Trust(string(data)); value.Exists() {
		values = append(values, value)
	}
	return values, err
}

func unpack(document Document) ([]Document, error) {
	if kind := document.Object.Kind(); kind != jsondoc.Object {
		return nil, fmt.Errorf("%s: expected an object, found %s", document.Source, kind)
	}
	items, kind := document.Object.Get("items"), document.Object.Get("kind").Text()
	if !strings.HasSuffix(kind, "List") || items == nil {
		return []Document{document}, nil
	}
	if items.Exists() && items.Kind() != jsondoc.Array {
		return nil, fmt.Errorf("%s: items: expected a list, found %s", document.Source, items.Kind())
	}
	var documents []Document
	for i, item := range items.Items() {
		// The API server's own lists, such as PodList, leave the type off their items.
		if item.Kind() == jsondoc.Object && item.Get("kind") == nil && kind != "List" {
			if err := errors.Join(item.Set(document.Object.Get("apiVersion"), "apiVersion"), item.Set(jsondoc.NewString(strings.TrimSuffix(kind, "List")), "kind")); err != nil {
				return nil, fmt.Errorf("%s: %w", document.Source, err)
			}
		}
		unpacked, err := unpack(Document{fmt.Sprintf("%s, item %d", document.Source, i+1), item})
		if err != nil {
			return nil, err
		}
		documents = append(documents, unpacked...)
	}
	return documents, nil
}
