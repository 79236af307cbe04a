"""Offline semantic search over a folder of text, from the raw files to a query on a simulated phone.

    pip install '.[link]' huggingface_hub 'tokenizers>=1'
    python examples/semantic_search.py FOLDER "a question"

It reads the folder's .txt, .md and .rst files, and downloads all-MiniLM-L6-v2 (23 MB, Apache-2.0) once.
"""

import json
import sys
import tempfile
from pathlib import Path

import edgehash  # before onnxruntime, to switch off its telemetry

# isort: split
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
folder, question = Path(sys.argv[1]), sys.argv[2]

model_file = Path(hf_hub_download(EMBEDDER, "onnx/model_quantized.onnx"))
tokenizer_file = Path(hf_hub_download(EMBEDDER, "tokenizer.json"))
session, tokenizer = onnxruntime.InferenceSession(model_file), Tokenizer.from_file(tokenizer_file).compile()


def embed(text: str) -> np.ndarray:
    """The mean of the token vectors. One text a call, as on the phone: quantisation depends on the batch."""
    encoded = tokenizer.encode(text)
    tokens = np.array([encoded.ids[: sum(encoded.attention_mask)]], np.int64)  # without the padding
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}
    return session.run(None, inputs)[0][0].mean(axis=0)


passages = {
    f"{file.relative_to(folder)}#{number}": " ".join(paragraph.split())
    for file in sorted(folder.rglob("*"))
    if file.suffix in (".txt", ".md", ".rst") and file.is_file()
    for number, paragraph in enumerate(file.read_text("utf-8-sig", "replace").split("\n\n"))
    if len(paragraph.split()) >= 8
}
if len(passages) < 8:
    sys.exit(f"{folder} has {len(passages)} paragraphs of text; training needs at least 8")
print(f"Embedding {len(passages):,} paragraphs", file=sys.stderr)
vectors = np.array([embed(text) for text in passages.values()])

with tempfile.TemporaryDirectory() as scratch:
    bundle, hits_file = Path(scratch, "bundle"), Path(scratch, "hits.jsonl")
    model = edgehash.train(vectors, bits=256, metric="cosine", embedder=EMBEDDER)
    edgehash.export(
        model, vectors, bundle, ids=list(passages), payloads=[text[:160] for text in passages.values()]
    )
    runtime = edgehash.write_runtime("android-arm64", Path(scratch, "runtime"))
    library = [file for file in runtime if file.suffix == ".so"]

    embedder_bytes = model_file.stat().st_size + tokenizer_file.stat().st_size
    report = edgehash.simulate(
        bundle, embed(question), k=3, device="android-go", reserve_storage=embedder_bytes, results=hits_file
    )
    edgehash.show(report)

    print(f"\n{question}")
    found = json.loads(hits_file.read_text())["ids"]
    for name, text in zip(found, edgehash.Index(bundle).payloads(found), strict=True):
        print(f"  {name!r}: {text!r}")

    print("\nWhat ships, besides the onnxruntime and tokenizer libraries that the embedding model needs:")
    sizes = {
        file.name: file.stat().st_size for file in (model_file, tokenizer_file, *bundle.iterdir(), *library)
    }
    for name, size in (sizes | {"total": sum(sizes.values())}).items():
        print(f"  {name:<22}{size:>12,} bytes")
