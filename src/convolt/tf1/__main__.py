import sys

from convolt.compat.launcher import launch

launch("tensorflow", "convolt.tf1", sys.argv[1:])
