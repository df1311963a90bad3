"""Write scikit-learn's digits into a folder, both as digits.npz and as gray pictures in digits/.

python examples/darknet_digits.py FOLDER
convolt train examples/lenet.cfg FOLDER/digits.npz --out FOLDER/run
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

folder, digits = Path(sys.argv[1] if sys.argv[1:] else "."), load_digits()
for number, (image, label) in enumerate(zip(digits.images / 16, digits.target, strict=True)):
    path = folder / f"digits/{label}/{number:04}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(np.rint(image * 255))).save(path)
np.savez(folder / "digits.npz", x=np.float32(digits.images[:, None] / 16), y=digits.target)
