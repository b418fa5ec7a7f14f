"""spark-submit jobs/build_item_models.py --config FILE"""

import sys

from ra_ngcf.cli import app

app(["build-item-models", *sys.argv[1:]], prog_name="ra-ngcf")
