"""horovodrun -np N python jobs/train.py --config FILE"""

import sys

from ra_ngcf.cli import app

app(["train", *sys.argv[1:]], prog_name="ra-ngcf")
