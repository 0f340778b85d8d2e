# A small, fast policy: MiniLM trained on the learner corpora, and distilled from the shipped policy on other essays.
#   altrans train fast --out runs/fast
network:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  adapter_size: 8
unfrozen_layers: 6
teacher: shipped
data:
  - data/wi
  - data/fce
  - data/ellipse,weight=0.1
  - data/onestop,weight=0.2
episode:
  max_steps: 2
warm_start:
  epochs: 2
  learning_rate: 4.0e-4
rl:
  epochs: 0
