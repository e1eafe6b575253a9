import numpy as np
from ai_edge_litert.interpreter import Interpreter

interpreter = Interpreter("mediapipe/modules/hand_landmark/hand_landmark_lite.tflite")
interpreter.allocate_tensors()
(picture,), outputs = interpreter.get_input_details(), interpreter.get_output_details()


def landmarks(seed):
    pixels = np.random.default_rng(seed).random(picture["shape"], np.float32)
    interpreter.set_tensor(picture["index"], pixels)
    interpreter.invoke()
    return {each["name"]: interpreter.get_tensor(each["index"]) for each in outputs}
