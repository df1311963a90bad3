import sys

from convolt.compat.launcher import launch

launch("onnxruntime", "convolt.onnxruntime", sys.argv[1:])
