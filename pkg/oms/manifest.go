package oms

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// manifest is what a valid statement says of a model.
type manifest struct {
	serialization
	hash Hash
	// digest is the model's, as "sha256:<hex>".
	digest string
	// files is sorted by name. Unlike a map, that also answers which files lie below a folder.
	files []signedFile
	// shards holds each file's shards in order, at the file's index. It is nil if files are hashed whole.
	shards [][]shard
	signedBy
	wording wording
	// emptyFolders is set only for a [FileList].
	emptyFolders []string
}

type signedFile struct {
	name string
	// digest is in lower-case hex. For a file in shards, it is a hash over the shards' ends and digests.
	digest string
}

// shard is a part of a file, with the digest of that part.
type shard struct {
	signedFile
	span
}

func newManifest(p predicate) (*manifest, error) {
	m := &manifest{serialization: p.Serialization, hash: hashNamed(p.Serialization.HashType), wording: signedWording}
	switch {
	case m.Method != methodFiles && m.Method != methodShards:
		return nil, unsupportedError(fmt.Sprintf("uses the method %.40q; those supported are files and shards", m.Method))
	case hashes[m.hash] == nil:
		return nil, unsupportedError(fmt.Sprintf("uses the hash %.40q; those supported are %s", m.HashType, hashNames))
	case len(p.Resources) == 0:
		return nil, errors.New("lists no files")
	case len(p.Resources) > maxResources:
		return nil, fmt.Errorf("lists too many %s; the limit is %d", m.Method, maxResources)
	case len(m.IgnorePaths) > maxResources:
		return nil, fmt.Errorf("lists too many ignored paths; the limit is %d", maxResources)
	}
	var err error
	if m.digest, err = modelDigest(p.Resources, m.hash); err != nil {
		return nil, err
	}
	if m.Method == methodShards {
		m.files, m.shards, err = indexShards(p.Resources)
	} else {
		m.files, err = indexFiles(p.Resources)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// checkName refuses a name that leaves the model. Only a model that is a single file may be named ".".
func checkName(name string, onlyFile bool) error {
	if !fs.ValidPath(name) || strings.ContainsRune(name, 0) || name == "." && !onlyFile {
		return fmt.Errorf("lists %.200q, which is not a path inside the model", name)
	}
	return nil
}

// modelDigest hashes the resources' digests in the listed order: signers do not agree on a sort order.
func modelDigest(resources []resource, algorithm Hash) (string, error) {
	model, size := sha256.New(), hashes[algorithm]().Size()
	var raw []byte
	for _, r := range resources {
		if hashNamed(r.Algorithm) != algorithm {
			return "", fmt.Errorf("uses the hash %.40q for %.200q, and %s for the model", r.Algorithm, r.Name, algorithm)
		}
		var err error
		raw, err = hex.AppendDecode(raw[:0], []byte(r.Digest))
		if err != nil || len(raw) != size {
			return "", fmt.Errorf("has a malformed digest for %.200q", r.Name)
		}
		model.Write(raw)
	}
	return "sha256:" + hex.EncodeToString(model.Sum(nil)), nil
}

func indexFiles(resources []resource) ([]signedFile, error) {
	files := make([]signedFile, len(resources))
	for i, r := range resources {
		if err := checkName(r.Name, len(resources) == 1); err != nil {
			return nil, err
		}
		files[i] = signedFile{r.Name, strings.ToLower(r.Digest)}
	}
	slices.SortFunc(files, func(a, b signedFile) int { return strings.Compare(a.name, b.name) })
	for i := 1; i < len(files); i++ {
		if files[i].name == files[i-1].name {
			return nil, fmt.Errorf("lists %.200q twice", files[i].name)
		}
	}
	return files, nil
}

// shardName is read from the right, as a file's name may hold colons.
var shardName = regexp.MustCompile(`(?s)^(.*):([0-9]{1,18}):([0-9]{1,18})$`)

// indexShards groups the shards by file, and checks that each byte of each file is in exactly one shard.
func indexShards(resources []resource) (files []signedFile, byFile [][]shard, err error) {
	shards := make([]shard, len(resources))
	for i, r := range resources {
		match := shardName.FindStringSubmatch(r.Name)
		if match == nil {
			return nil, nil, fmt.Errorf("lists %.200q, which is not a shard as in path:start:end", r.Name)
		}
		start, _ := strconv.ParseInt(match[2], 10, 64) // 18 digits always fit.
		end, _ := strconv.ParseInt(match[3], 10, 64)
		shards[i] = shard{signedFile{match[1], strings.ToLower(r.Digest)}, span{start, end}}
	}
	slices.SortFunc(shards, func(a, b shard) int { return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.start, b.start)) })
	for len(shards) > 0 {
		count := 1
		for count < len(shards) && shards[count].name == shards[0].name {
			count++
		}
		if err := checkName(shards[0].name, count == len(resources)); err != nil {
			return nil, nil, err
		}
		file, err := joinShards(shards[:count])
		if err != nil {
			return nil, nil, err
		}
		files, byFile, shards = append(files, file), append(byFile, shards[:count]), shards[count:]
	}
	return files, byFile, nil
}

// joinShards returns the file that the sorted shards make up.
func joinShards(shards []shard) (signedFile, error) {
	sum, covered := sha256.New(), int64(0)
	for _, s := range shards {
		if s.start != covered || s.end <= s.start && len(shards) > 1 {
			return signedFile{}, fmt.Errorf("lists shards of %.200q that overlap or leave a gap", s.name)
		}
		covered = s.end
		fmt.Fprintln(sum, s.end, s.digest)
	}
	return signedFile{shards[0].name, hex.EncodeToString(sum.Sum(nil))}, nil
}

// find returns the index of the file with that name, or where it would be.
func (m *manifest) find(name string) (index int, found bool) {
	return slices.BinarySearchFunc(m.files, name, func(f signedFile, name string) int { return strings.Compare(f.name, name) })
}

func (m *manifest) hasFile(name string) bool {
	_, found := m.find(name)
	return found
}

// hasFolder reports whether a signed file lies below name.
func (m *manifest) hasFolder(name string) bool {
	first, end := m.below(name)
	return first < end
}

// below returns the range of indexes of the files below a folder.
func (m *manifest) below(folder string) (first, end int) {
	if folder == "." {
		return 0, len(m.files)
	}
	first, _ = m.find(folder + "/")
	end, _ = m.find(folder + "0") // The character after "/".
	return first, end
}

// parts returns what is to be hashed of a file. In a signature of shards, an empty file has none listed.
func (m *manifest) parts(name string) []shard {
	switch i, found := m.find(name); {
	case found && m.shards != nil:
		return m.shards[i]
	case found:
		return []shard{{m.files[i], wholeFile}}
	case m.shards != nil:
		return []shard{{signedFile{name, hex.EncodeToString(hashes[m.hash]().Sum(nil))}, span{0, 0}}}
	}
	return []shard{{signedFile{name: name}, wholeFile}} // No content has an empty digest.
}
