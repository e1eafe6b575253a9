import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file("minilm/tokenizer.json").compile()
session = ort.InferenceSession("minilm/onnx/model.onnx")


def embed(text):
    ids = np.array([tokenizer.encode(text, padding=None).ids])
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    vector = session.run(None, feed)[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)
