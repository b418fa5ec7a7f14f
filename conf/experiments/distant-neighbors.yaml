# The distant-neighbors paper's Tables 1 to 3, Figure 2 and significance tests. docs/reproduction.md has the results.
config: ../../benchmarks/conf/movielens-1m.yaml
output: ../../results/distant-neighbors
seeds: [0, 1]
set: {neighbors.predictor: paper, ratings.liked_from: 4}
extras: [statistics, similar_locations, correlogram]  # Table 3 and Figure 2
tables:
  - title: Table 1, partitionings
    measure: partitions
    variants: &partitionings
      Full model: {neighbors.clusters: 1}
      5 distant: {neighbors.clusters: 5, neighbors.partitioning: distant}
      5 local: {neighbors.clusters: 5, neighbors.partitioning: local}
      5 random: {neighbors.clusters: 5, neighbors.partitioning: random}
      20 distant: {neighbors.clusters: 20, neighbors.partitioning: distant}
      20 local: {neighbors.clusters: 20, neighbors.partitioning: local}
      20 random: {neighbors.clusters: 20, neighbors.partitioning: random}
      50 distant: {neighbors.clusters: 50, neighbors.partitioning: distant}
      50 local: {neighbors.clusters: 50, neighbors.partitioning: local}
      50 random: {neighbors.clusters: 50, neighbors.partitioning: random}
    compare: &tests
      - [5 distant, Full model]
      - [5 distant, 5 local]
      - [5 distant, 5 random]
      - [20 distant, Full model]
      - [20 distant, 20 local]
      - [20 distant, 20 random]
      - [50 distant, Full model]
      - [50 distant, 50 local]
      - [50 distant, 50 random]
  - title: Table 2, cold start
    measure: partitions
    set: {split.cold_user_share: 0.1}
    variants: *partitionings
    compare: *tests
