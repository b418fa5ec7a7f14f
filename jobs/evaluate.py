"""spark-submit jobs/evaluate.py --config FILE"""

from ra_ngcf.cli import main

main("evaluate")
