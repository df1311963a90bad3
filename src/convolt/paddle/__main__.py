import sys

from convolt.compat.launcher import launch

launch("paddle", "convolt.paddle", sys.argv[1:])
