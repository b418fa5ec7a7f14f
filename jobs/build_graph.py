"""spark-submit jobs/build_graph.py --config FILE"""

import sys

from ra_ngcf.cli import app

app(["build-graph", *sys.argv[1:]], prog_name="ra-ngcf")
