# The RA-NGCF paper's Tables 2 to 6 and Figures 5 to 7. docs/reproduction.md says how to use other data.
config: ../../benchmarks/conf/yelp-zip.yaml
output: ../../results/ra-ngcf
seeds: [0, 1]
set: {model.layers: 3, model.dropout: 0.1, train.steps_per_epoch: 8, train.learning_rate: 0.01, train.patience: 3}
extras: [statistics, user_maps, items_per_region]  # Table 2, Figures 5 and 6
tables:
  - title: Table 3, our recipe
    measure: graph
    variants:
      NGCF: {model.kind: ngcf}
      MF: {model.kind: mf}
      LightGCN: {model.kind: lightgcn}
      A-NGCF: {model.fusion: none}
      RA-NGCF:
    by_region: [NGCF, RA-NGCF]  # Figure 7
  - title: Table 4, fusion
    measure: graph
    variants:
      Addition:
      Subtraction: {model.fusion: subtract}
      Multiplication: {model.fusion: multiply}
  - title: Table 5, training data removed
    measure: graph
    variants:
      NGCF 0%: {model.kind: ngcf}
      RA-NGCF 0%:
      NGCF 5%: {split.drop_train_share: 0.05, model.kind: ngcf}
      RA-NGCF 5%: {split.drop_train_share: 0.05}
      NGCF 10%: {split.drop_train_share: 0.1, model.kind: ngcf}
      RA-NGCF 10%: {split.drop_train_share: 0.1}
      NGCF 15%: {split.drop_train_share: 0.15, model.kind: ngcf}
      RA-NGCF 15%: {split.drop_train_share: 0.15}
      NGCF 20%: {split.drop_train_share: 0.2, model.kind: ngcf}
      RA-NGCF 20%: {split.drop_train_share: 0.2}
    compare: [[RA-NGCF 0%, NGCF 0%], [RA-NGCF 5%, NGCF 5%], [RA-NGCF 10%, NGCF 10%], [RA-NGCF 15%, NGCF 15%], [RA-NGCF 20%, NGCF 20%]]
  - title: Table 6, regions
    measure: graph
    variants:
      ZIP code:
      Grid 500 m: {regions: {cell_meters: 500}}
      Grid 1000 m: {regions: {cell_meters: 1000}}
  - title: Table 3, the paper's recipe
    measure: graph
    set:  # as in conf/presets/ra-ngcf-paper.yaml
      model: {layers: 3, operator: printed, initialisation: xavier, slope: 0.2, dropout: 0.1}
      train: {loss: bpr, learning_rate: 0.001, weight_learning_rate: 0.001, max_epochs: 400, validate_every: 5, patience: 3}
    variants:
      NGCF: {model.kind: ngcf}
      MF: {model.kind: mf}
      NeuMF: {model.kind: neumf}
      A-NGCF: {model.fusion: none}
      RA-NGCF:
