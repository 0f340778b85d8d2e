# What `make train` runs: fine-tunes the shipped policy on the starter corpus's essays and images.
# The minutes keep it short on a slow machine; a fast one finishes its epochs first.
data: [starter]
held_out:
  share: 0.15
  max_sentences: 250
warm_start:
  epochs: 0.5
  minutes: 1
  learning_rate: 5.0e-4
  batch_pieces: 384
rl:
  epochs: 2
  minutes: 4
  learning_rate: 3.0e-4
  evaluations: 1
