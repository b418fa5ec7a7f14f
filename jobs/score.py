"""spark-submit jobs/score.py --config FILE"""

import sys

from ra_ngcf.cli import app

app(["score", *sys.argv[1:]], prog_name="ra-ngcf")
