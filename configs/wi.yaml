# A new policy on Write & Improve: a warm start on distilroberta, then A3C.
#   altrans train wi --data data/wi
# The minutes bound it on a slow machine; one with bf16 finishes its epochs first.
network:
  encoder: distilbert/distilroberta-base
data: [data/wi]
held_out:
  max_sentences: 1600
warm_start:
  epochs: 1.5
  minutes: 50
rl:
  epochs: 0.1
  minutes: 15
  learning_rate: 5.0e-5
  evaluations: 1
