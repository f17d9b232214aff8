"""OpenAI-compatible embeddings server.  usage: embeddings.py [MODEL]

It prints the loopback port that it listens on. With a MODEL from Hugging Face, such as Xenova/all-MiniLM-L6-v2, it
needs onnxruntime, tokenizers 1.x and huggingface_hub. Without one it is scripted: a text means what its words' topics do.
"""
import json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOPICS = [("postgres", "database"), ("invoice", "billing"), ("friday", "weekend")]


def scripted(texts):
    return [[float(any(word in text.lower() for word in topic)) for topic in TOPICS] + [0.1] for text in texts]


def real(name):
    import numpy, onnxruntime, tokenizers
    from huggingface_hub import hf_hub_download
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(max_length=256), tokenizers.Padding()
    tokenizer = tokenizer.compile()
    model = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx"))

    def embed(texts):
        encoded = tokenizer.encode_batch(texts)
        ids, mask = (numpy.array([getattr(one, field) for one in encoded]) for field in ("ids", "attention_mask"))
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})[0]
        return ((tokens * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)).tolist()
    return embed


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        # It has the limits of a hosted service and of llama.cpp, and a filter.
        refusal = 400 if len(texts) > 10 or "forbidden" in str(texts) else 500 if any(len(text) > 512 for text in texts) else None
        if refusal and embed is scripted:
            return self.send_error(refusal)
        self.send_response(200 if self.path == "/v1/embeddings" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"index": index, "embedding": vector} for index, vector in enumerate(embed(texts))]}).encode())


embed = real(sys.argv[1]) if sys.argv[1:] else scripted
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
