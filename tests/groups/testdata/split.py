"""Serves a Llama model whose layers are split over the pods of a group, with PyTorch on CPUs.

Hidden states travel in a ring: the leader embeds the tokens, each rank applies its layers, and the leader picks the
next token from what the last rank returns. With --alone, it prints the unsplit model's answer to compare with.
"""

import argparse
import json
import os
import signal
import socket
import sys
import threading
import time
import traceback
from datetime import timedelta
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

# A container's first process ignores signals that have no handler.
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
# PyTorch reads these on import. Without USER, it fails under a uid that has no name.
os.environ.update(USER="split", HOME="/tmp", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false",
                  HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")

import torch
import torch.distributed as dist
from transformers import AutoTokenizer, DynamicCache, LlamaForCausalLM

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--host", default="0.0.0.0")
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--alone", metavar="PROMPT")
parser.add_argument("--max-tokens", type=int, default=16)
args = parser.parse_args()
tokenizer = AutoTokenizer.from_pretrained(args.model)
model = LlamaForCausalLM.from_pretrained(args.model)

if args.alone is not None:
    inputs = tokenizer(args.alone, return_tensors="pt")
    output = model.float().generate(**inputs, do_sample=False, max_new_tokens=args.max_tokens)
    print(tokenizer.decode(output[0, inputs.input_ids.shape[1]:], skip_special_tokens=True), end="")
    sys.exit()

rank, size = int(os.environ["LWS_WORKER_INDEX"]), int(os.environ["LWS_GROUP_SIZE"])
stage, total = model.model, len(model.model.layers)
stage.layers = stage.layers[total * rank // size:total * (rank + 1) // size]
for index, layer in enumerate(stage.layers):
    layer.self_attn.layer_idx = index  # The cache counts past tokens in its layer 0.
if rank < size - 1:
    stage.norm = torch.nn.Identity()
(stage.layers if rank else model).float()
one_at_a_time = threading.Lock()


def crash(*_):
    """Ends the process, since a ring that has lost a message cannot go on."""
    traceback.print_exc()
    os._exit(1)


def run_layers_and_send(hidden, cache):
    header = torch.tensor([cache.get_seq_length(), hidden.shape[1]])
    hidden = stage(inputs_embeds=hidden, past_key_values=cache, use_cache=True).last_hidden_state
    for tensor in header, hidden.contiguous():
        dist.send(tensor, (rank + 1) % size)


def receive():
    header = torch.empty(2, dtype=torch.long)
    dist.recv(header, (rank - 1) % size)
    position, length = header.tolist()
    hidden = torch.empty(1, length, model.config.hidden_size)
    dist.recv(hidden, (rank - 1) % size)
    return position, hidden


@torch.inference_mode()
def complete(tokens, limit):
    cache, answer = DynamicCache(), []
    while len(answer) < limit and model.config.eos_token_id not in answer:
        run_layers_and_send(stage.embed_tokens(torch.tensor([answer[-1:] or tokens])), cache)
        _, hidden = receive()
        answer.append(model.lm_head(hidden[:, -1]).argmax().item())
    return tokenizer.decode(answer, skip_special_tokens=True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.path == "/health" else 404, {})

    def do_POST(self):
        if self.path != "/v1/completions":
            return self.reply(404, {})
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            tokens, limit = tokenizer.encode("" + request["prompt"]), request.get("max_tokens", args.max_tokens)
            if not tokens or not 0 < limit <= model.config.max_position_embeddings - len(tokens):
                raise ValueError("the prompt is empty, or max_tokens is out of range")
        except (KeyError, TypeError, ValueError) as error:
            return self.reply(400, {"error": repr(error)})
        with one_at_a_time:
            try:
                text = complete(tokens, limit)
            except Exception:
                crash()
        self.reply(200, {"choices": [{"text": text}]})

    def reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def find_leader():
    while True:
        try:
            return socket.gethostbyname(os.environ["LWS_LEADER_ADDRESS"])
        except socket.gaierror as error:
            print("waiting for the leader's name:", error, file=sys.stderr)
            time.sleep(1)


@torch.inference_mode()
def run():
    store = dist.TCPStore(find_leader() if rank else "127.0.0.1", 29500, size, is_master=rank == 0)
    # The timeout also limits how long a worker may wait for the next request.
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=timedelta(days=7))
    dist.barrier()
    print(f"rank {rank} of {size} runs {len(stage.layers)} of {total} layers", file=sys.stderr)
    if rank == 0:
        # Unlike HTTPServer, this asks no DNS server for its own name.
        ThreadingTCPServer.allow_reuse_address, ThreadingTCPServer.request_queue_size = True, 128
        ThreadingTCPServer((args.host, args.port), Handler).serve_forever()
    while True:
        position, hidden = receive()
        if position == 0:
            cache = DynamicCache()
        run_layers_and_send(hidden, cache)


# Python handles signals in the main thread only, so that one must not block in gloo.
threading.excepthook = crash
thread = threading.Thread(target=run, daemon=True)
thread.start()
thread.join()
