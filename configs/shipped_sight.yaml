# The shipped policy, third of four runs: the image-text aligner. Text-only behavior does not change.
#   altrans train shipped_sight --out runs/shipped_sight
from: runs/shipped
data:
  - data/coco
  - data/flickr8k
held_out:
  share: 0.1
  max_sentences: 200
pictures:
  encoder: siglip:google/siglip-base-patch16-224
  grid: 4
aligner:
  epochs: 6
  minutes: null
actions:
  max_new: 0
warm_start:
  epochs: 0
rl:
  epochs: 0
