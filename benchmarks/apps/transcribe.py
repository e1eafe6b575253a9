import numpy as np
from onnxruntime import InferenceSession as Session
from transformers import WhisperProcessor

processor = WhisperProcessor.from_pretrained("whisper")
encoder = Session("whisper/onnx/encoder_model.onnx")
decoder = Session("whisper/onnx/decoder_model_merged.onnx")
empty = {each.name: np.zeros((1, 6, 0, 64), "f") for each in decoder.get_inputs()[2:-1]}


def transcribe(path):
    features = processor(np.load(path), sampling_rate=16000, return_tensors="np")
    heard, tokens = encoder.run(None, dict(features))[0], [50258, 50259, 50359, 50363]
    while tokens[-1] != 50257 and len(tokens) < 32:
        feed = {"input_ids": [tokens], "encoder_hidden_states": heard, "use_cache_branch": [False]}
        tokens.append(int(decoder.run(["logits"], feed | empty)[0][0, -1].argmax()))
    return processor.decode(tokens, skip_special_tokens=True)
