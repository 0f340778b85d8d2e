# No human corrections, second of two runs: RL on uncorrected essays.
#   altrans train uncorrected --from runs/rules --data YOUR_ESSAYS --valid SOME_CORRECTED_ESSAYS
from: runs/rules
data:
  - data/wi,kind=uncorrected
valid:
  - data/fce/json/fce.dev.json
held_out:
  max_sentences: 2000
rewards:
  grammar:
    judges:
      masked_lm: {weight: 0.6}
      causal_lm: {weight: 0.6}
rl:
  epochs: 1
  minutes: 120
  max_steps: 1
  learning_rate: 6.0e-4
  kl_weight: 0.45  # A policy trained on synthetic errors is overconfident.
  centre_kinds: true  # Otherwise it learns the conventions of the annotators that the judges were calibrated on.
  evaluations: 1
