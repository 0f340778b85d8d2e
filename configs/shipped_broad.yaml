# The shipped policy, first of four runs: both learner corpora, and correct text in other registers.
#   altrans train shipped_broad --out runs/shipped_broad
network:
  encoder: FacebookAI/roberta-base
  revision: e2da8e2f811d1448a5b465c236feacd80ffbac7b
data:
  - data/wi
  - data/fce
  - data/onestop,weight=0.2
  - data/wikitext2,weight=0.2
warm_start:
  epochs: 2
  learning_rate: 1.0e-3
rl:
  epochs: 0
