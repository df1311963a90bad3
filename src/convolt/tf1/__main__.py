import sys

from convolt.launcher import launch

launch("tensorflow", "convolt.tf1", sys.argv[1:])
