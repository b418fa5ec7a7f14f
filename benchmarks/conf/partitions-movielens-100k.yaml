# The paper's partitionings on the smaller MovieLens: ra-ngcf experiment benchmarks/conf/partitions-movielens-100k.yaml
config: movielens-100k.yaml
output: ../../results/partitions-movielens-100k
set: {neighbors.predictor: paper}
tables:
  - title: Partitionings
    measure: partitions
    variants:
      Full model: {neighbors.clusters: 1}
      5 distant: {neighbors.clusters: 5}
      5 local: {neighbors.clusters: 5, neighbors.partitioning: local}
      5 random: {neighbors.clusters: 5, neighbors.partitioning: random}
    compare: [[5 distant, Full model], [5 distant, 5 local], [5 distant, 5 random]]
