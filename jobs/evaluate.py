"""spark-submit jobs/evaluate.py --config FILE"""

import sys

from ra_ngcf.cli import app

app(["evaluate", *sys.argv[1:]], prog_name="ra-ngcf")
