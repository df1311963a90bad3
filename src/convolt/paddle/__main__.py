import sys

from convolt.launcher import launch

launch("paddle", "convolt.paddle", sys.argv[1:])
