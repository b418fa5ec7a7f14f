# What regions add, over three seeds: ra-ngcf experiment benchmarks/conf/regions-yelp.yaml
config: yelp.yaml
output: ../../results/regions-yelp
tables:
  - title: Regions
    measure: graph
    variants: {NGCF: {model.kind: ngcf}, RA-NGCF: }
