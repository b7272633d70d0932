package model

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
)

// The shape of the tiny llama.
const (
	width   = 128
	hidden  = 256
	heads   = 4
	layers  = 2
	control = 3 // tokens before the 256 bytes
	tokens  = control + 256
)

// GGUF's codes for the types of values.
const (
	ggufUint32 uint32 = 4
	ggufInt32  uint32 = 5
	ggufFloat  uint32 = 6
	ggufString uint32 = 8
	ggufArray  uint32 = 9
)

type ggufWriter struct {
	bytes.Buffer
	entries uint64
}

func (w *ggufWriter) put(values ...any) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			w.put(uint64(len(text)), []byte(text))
		} else if err := binary.Write(w, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func (w *ggufWriter) entry(values ...any) {
	w.entries++
	w.put(values...)
}

func (w *ggufWriter) align() { w.Write(make([]byte, -w.Len()&31)) }

// GGUF returns a llama of 1.6 MB with random weights, which llama.cpp loads.
// It answers in letters, the same each time; another seed gives a file of the
// same layout that answers differently.
func GGUF(seed uint64) []byte {
	var index, data ggufWriter
	random := rand.New(rand.NewPCG(seed, 0))
	tensor := func(name string, shape ...uint64) {
		index.entry(name+".weight", uint32(len(shape)), shape, uint32(0), uint64(data.Len()))
		data.put(weights(random, name, shape))
		data.align()
	}
	tensor("token_embd", width, tokens)
	tensor("output_norm", width)
	tensor("output", width, tokens)
	for layer := range layers {
		block := fmt.Sprintf("blk.%d.", layer)
		tensor(block+"attn_norm", width)
		for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			tensor(block+name, width, width)
		}
		tensor(block+"ffn_norm", width)
		tensor(block+"ffn_gate", width, hidden)
		tensor(block+"ffn_up", width, hidden)
		tensor(block+"ffn_down", hidden, width)
	}

	var file ggufWriter
	settings := ggufSettings()
	file.put([]byte("GGUF"), uint32(3), index.entries, settings.entries, settings.Bytes(), index.Bytes())
	file.align()
	file.put(data.Bytes())
	return file.Bytes()
}

func weights(random *rand.Rand, name string, shape []uint64) []float32 {
	if len(shape) == 1 {
		return slices.Repeat([]float32{1}, int(shape[0]))
	}
	values := make([]float32, shape[0]*shape[1])
	for i := range values {
		// Only a letter can be the likeliest token, so an answer is text and never ends early.
		if letter := i/width - control; name != "output" || 'a' <= letter && letter <= 'z' {
			values[i] = 0.4*random.Float32() - 0.2
		}
	}
	return values
}

func ggufSettings() *ggufWriter {
	w := &ggufWriter{}
	w.entry("general.architecture", ggufString, "llama")
	w.entry("llama.context_length", ggufUint32, uint32(8192))
	w.entry("llama.embedding_length", ggufUint32, uint32(width))
	w.entry("llama.feed_forward_length", ggufUint32, uint32(hidden))
	w.entry("llama.block_count", ggufUint32, uint32(layers))
	w.entry("llama.attention.head_count", ggufUint32, uint32(heads))
	w.entry("llama.attention.layer_norm_rms_epsilon", ggufFloat, float32(1e-5))
	w.entry("tokenizer.ggml.model", ggufString, "llama")
	w.entry("tokenizer.ggml.tokens", ggufArray, ggufString, uint64(tokens), "<unk>", "<s>", "</s>")
	for b := range 256 {
		w.put(fmt.Sprintf("<0x%02X>", b))
	}
	const unknownToken, controlToken, byteToken = 2, 3, 6
	w.entry("tokenizer.ggml.token_type", ggufArray, ggufInt32, uint64(tokens),
		[]int32{unknownToken, controlToken, controlToken}, slices.Repeat([]int32{byteToken}, 256))
	return w
}
