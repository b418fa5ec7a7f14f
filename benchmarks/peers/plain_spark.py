"""What a Spark team would write: `copy CSV TABLE`, or `als PARQUET TABLE`. It gets the session that ours gets."""

import itertools
import sys

from pyspark.ml.evaluation import RankingEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.recommendation import ALS
from pyspark.sql import Window
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Config
from ra_ngcf.spark.session import session

mode, source, table = sys.argv[1:]
# ALS is all arithmetic, so it keeps the optimising compiler, and the rest of what we turn off for small files.
for_large_files = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=4",
    "spark.sql.codegen.wholeStage": "true",
    "spark.buffer.pageSize": "64m",
}
optimised = {"conf": for_large_files} if mode == "als" else {}
spark = session(Config(lake=table, interactions={"path": source}, spark=optimised))


def lists(rows, alpha, penalty):
    model = ALS(rank=64, alpha=alpha, regParam=penalty, implicitPrefs=True, numUserBlocks=2, numItemBlocks=2).fit(rows)
    found = model.recommendForAllUsers(150).select("user", F.inline("recommendations"))
    unseen = found.join(rows, ["user", "item"], "left_anti")
    return unseen.withColumn("rank", F.row_number().over(Window.partitionBy("user").orderBy(F.desc("rating")))).where(
        "rank <= 20"
    )


def recall(ranked, held_out):
    predicted = ranked.groupBy("user").agg(F.collect_list(F.col("item").cast("double")).alias("prediction"))
    relevant = held_out.groupBy("user").agg(F.collect_list(F.col("item").cast("double")).alias("label"))
    return RankingEvaluator(metricName="recallAtK", k=20).evaluate(predicted.join(relevant, "user"))


if mode == "copy":
    result = spark.read.csv(source, header=True)
else:
    rows = spark.read.parquet(source).where("split != 'test'")
    rows = StringIndexer(inputCols=["user_id", "item_id"], outputCols=["user", "item"]).fit(rows).transform(rows)
    rows = rows.withColumn("rating", F.lit(1.0)).cache()
    train, validation = rows.where("split = 'train'"), rows.where("split = 'validation'")
    best = max(
        itertools.product([10, 40], [0.05, 0.3, 1.0]), key=lambda choice: recall(lists(train, *choice), validation)
    )
    result = lists(rows, *best).join(rows.select("user", "user_id").distinct(), "user")
    result = result.join(rows.select("item", "item_id").distinct(), "item").select("user_id", "rank", "item_id")
result.write.format("delta").save(table)
