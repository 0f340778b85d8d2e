# The shipped policy, second of four runs: a further epoch on Write & Improve, whose learners are most like its users.
#   altrans train shipped --out runs/shipped
from: runs/shipped_broad
seed: 1
data:
  - data/wi
  - data/onestop,weight=0.1
  - data/wikitext2,weight=0.15
held_out:
  max_sentences: 2500
warm_start:
  epochs: 1
  learning_rate: 3.0e-4
  unchanged_share: 1.0
rl:
  epochs: 0
