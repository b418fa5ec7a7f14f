"""spark-submit jobs/build_graph.py --config FILE"""

from ra_ngcf.cli import main

main("build-graph")
