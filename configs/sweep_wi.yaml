# Six weightings of the reward on Write & Improve, each given about 1,000 sentences of RL from one start.
#   altrans train wi --out runs/wi
#   altrans sweep sweep_wi --from runs/wi --data data/wi --out runs/weights
from: runs/wi
data: [data/wi]
held_out:
  max_sentences: 1600
warm_start:
  epochs: 0
rl:
  epochs: 0.031
  workers: 1
  episodes_per_update: 8
  evaluations: 1
sweep:
  settings:
    - {rewards.grammar.judges.reference.weight: 1, rewards.grammar.judges.masked_lm.weight: 1, rewards.coherence.weight: 1}
    - {rewards.grammar.judges.reference.weight: 1, rewards.grammar.judges.masked_lm.weight: 0, rewards.coherence.weight: 0}
    - {rewards.grammar.judges.reference.weight: 0, rewards.grammar.judges.masked_lm.weight: 1, rewards.coherence.weight: 0}
    - {rewards.grammar.judges.reference.weight: 0, rewards.grammar.judges.masked_lm.weight: 1, rewards.coherence.weight: 1}
    - {rewards.grammar.judges.reference.weight: 2, rewards.grammar.judges.masked_lm.weight: 0.5, rewards.coherence.weight: 1}
    - {rewards.grammar.judges.reference.weight: 1, rewards.grammar.judges.masked_lm.weight: 1, rewards.coherence.weight: 4}
