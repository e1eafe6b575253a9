"""ocr.py PACKAGE PICTURE... prints the text in each picture."""

import importlib
import sys

engine = importlib.import_module(sys.argv[1]).RapidOCR()
for picture in sys.argv[2:]:
    print([text for _, text, _ in engine(picture)[0]])
