# What regions add, over three seeds: ra-ngcf experiment benchmarks/conf/regions-gowalla-geo.yaml
config: gowalla-geo.yaml
output: ../../results/regions-gowalla-geo
tables:
  - title: Regions
    measure: graph
    variants: {NGCF: {model.kind: ngcf}, RA-NGCF: }
