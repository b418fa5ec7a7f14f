"""horovodrun -np N python jobs/train.py --config FILE"""

from ra_ngcf.cli import main

main("train")
