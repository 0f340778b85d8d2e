# The shipped policy, last of four runs: RL on corrected essays, and on uncorrected ones that it has not seen.
#   altrans train shipped_rl --out runs/shipped_rl
from: runs/shipped_sight
data:
  - data/wi,weight=0.5
  - data/ellipse
held_out:
  max_sentences: 2600
rewards:
  grammar:
    judges:
      masked_lm: {weight: 0}  # It is the policy's own encoder, so it adds little information.
      causal_lm: {weight: 1}
warm_start:
  epochs: 0
rl:
  epochs: 0.145
  workers: 1
  max_steps: 1
  centre_kinds: true
  evaluations: 1
