package modelvolume

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// maxPaths and maxExpandedBytes bound the work that a template can cause.
const (
	maxPaths         = 5
	maxExpandedBytes = 4096
)

// UnverifiedPaths returns the first few paths in the server's command, arguments and environment
// that lie on a model's volume, and are neither inside a model nor a parent of one.
func (v View) UnverifiedPaths() (paths []string) {
	// Variables whose values come from a ConfigMap or a Secret are not known here.
	variables := map[string]string{}
	var values []string
	for _, env := range v.server.Env {
		if env.ValueFrom == nil {
			value := expand(env.Value, variables)
			variables[env.Name], values = value, append(values, value)
		}
	}
	var previous string
	for _, text := range slices.Concat(v.server.Command, v.server.Args, values) {
		for _, word := range v.wordsOf(expand(text, variables)) {
			if file := v.pathOf(word, previous); file != "" && len(paths) < maxPaths && !slices.Contains(paths, file) && v.isUnverified(file) {
				paths = append(paths, file)
			}
			previous = word
		}
	}
	return paths
}

func (v View) isUnverified(file string) bool {
	isListed := slices.ContainsFunc(v.models, func(model agentapi.Model) bool {
		return agentapi.Contains(model.Path, file) || agentapi.Contains(file, model.Path)
	})
	return !isListed && v.isOnModelVolume(file)
}

func (v View) isOnModelVolume(file string) bool {
	mount := v.mountHolding(file)
	return mount != nil && v.isModelVolume(mount.Name)
}

// variable matches Kubernetes' $(NAME), and a shell's ${NAME} and $NAME.
var variable = regexp.MustCompile(`\$(\(\w+\)|\{\w+\}|\w+)`)

// expand leaves a "$" for each variable that it does not know.
func expand(text string, variables map[string]string) string {
	budget := maxExpandedBytes
	return variable.ReplaceAllStringFunc(text, func(reference string) string {
		value, known := variables[strings.Trim(reference, "$(){}")]
		if !known || len(value) > budget {
			return "$"
		}
		budget -= len(value)
		return value
	})
}

// separators end a path in a flag, a list, a shell script or JSON.
const separators = " \t\r\n=,:;\"'`<>|&()[]{}"

// wordsOf splits a text at its separators.
func (v View) wordsOf(text string) (words []string) {
	text = strings.ReplaceAll(text, ":-", ":") // A shell's ${NAME:-default}.
	for text != "" {
		// A model's own path may hold separators.
		start := 0
		for _, model := range v.models {
			if strings.HasPrefix(text, model.Path) {
				start = max(start, len(model.Path))
			}
		}
		end := len(text)
		if i := strings.IndexAny(text[start:], separators); i >= 0 {
			end = start + i
		}
		word := text[:end]
		text = text[min(end+1, len(text)):]

		// Of a path with an unknown variable or a wildcard, only the folder before it is certain.
		if i := strings.IndexAny(word[start:], "$*?"); i >= 0 {
			word = word[:strings.LastIndex(word[:start+i], "/")+1]
		}
		if word != "" {
			words = append(words, word)
		}
	}
	return words
}

// modelFlag matches the flags with which the common servers take a model's path.
var modelFlag = regexp.MustCompile(`^(-m|--model(-(id|path|dir|repository))?)$`)

// pathOf returns the clean, absolute path that a word stands for, or "".
func (v View) pathOf(word, previous string) string {
	switch {
	case strings.HasPrefix(word, "//") && !strings.HasPrefix(word, "///"):
		return "" // It is the rest of a URL such as s3://models/llm.
	case path.IsAbs(word):
		return path.Clean(word)
	case path.IsAbs(v.server.WorkingDir) && (strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") || modelFlag.MatchString(previous)):
		return path.Join(v.server.WorkingDir, word)
	}
	return ""
}
