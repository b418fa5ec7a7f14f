"""spark-submit jobs/build_item_models.py --config FILE"""

from ra_ngcf.cli import main

main("build-item-models")
