"""spark-submit jobs/score.py --config FILE"""

from ra_ngcf.cli import main

main("score")
