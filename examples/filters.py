"""Draws a test chart and five filters of it. Usage: python examples/filters.py [OUT.png]"""

import sys

import numpy as np
from PIL import Image, ImageDraw

from convolt import ndimage

SIDE = 220


def main() -> None:
    rows, columns = np.indices((SIDE, SIDE)) - SIDE // 2
    rings = np.cos(np.hypot(rows, columns) ** 2 / 220) > 0
    chart = np.where(rings ^ (rows > columns), 200, 50).astype(np.float32)
    results = {
        "input": chart,
        "gaussian_filter(x, 3)": ndimage.gaussian_filter(chart, 3),
        "uniform_filter(x, (1, 25))": ndimage.uniform_filter(chart, (1, 25)),
        "sobel(x)": ndimage.sobel(chart),
        "gaussian_laplace(x, 2)": ndimage.gaussian_laplace(chart, 2),
        "gaussian_gradient_magnitude(x, 1)": ndimage.gaussian_gradient_magnitude(chart, 1),
    }
    width, height = SIDE + 10, SIDE + 26
    sheet = Image.new("L", (3 * width, 2 * height), 255)
    for number, (name, values) in enumerate(results.items()):
        left, top = number % 3 * width, number // 3 * height
        gray = 255 * (values - values.min()) / np.ptp(values)
        sheet.paste(Image.fromarray(gray.astype(np.uint8)), (left, top))
        ImageDraw.Draw(sheet).text((left, top + SIDE + 3), name, 0, font_size=13)
    sheet.save(sys.argv[1] if sys.argv[1:] else "filters.png", optimize=True)


if __name__ == "__main__":
    main()
