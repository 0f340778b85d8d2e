# No human corrections, first of two runs: a warm start on synthetic errors in clean text.
#   altrans train rules --data YOUR_CLEAN_TEXT,kind=clean --valid SOME_CORRECTED_ESSAYS --out runs/rules
network:
  encoder: FacebookAI/roberta-base
data:
  - data/onestop
  - data/wikitext2
valid:
  - data/fce/json/fce.dev.json
held_out:
  max_sentences: 1000
warm_start:
  epochs: 1
rl:
  epochs: 0
