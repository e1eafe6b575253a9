import numpy as np
from onnxruntime import InferenceSession as Session
from transformers import WhisperProcessor

processor = WhisperProcessor.from_pretrained("whisper")
encoder, decoder = (Session(f"whisper/onnx/{n}_model.onnx") for n in ("encoder", "decoder"))


def transcribe(path):
    features = processor(np.load(path), sampling_rate=16000, return_tensors="np")
    heard, tokens = encoder.run(None, dict(features))[0], [50258, 50259, 50359, 50363]
    while tokens[-1] != 50257 and len(tokens) < 32:
        feed = {"input_ids": [tokens], "encoder_hidden_states": heard}
        tokens.append(int(decoder.run(["logits"], feed)[0][0, -1].argmax()))
    return processor.decode(tokens, skip_special_tokens=True)
