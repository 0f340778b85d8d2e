# The ETG-ALtrans paper's set-up: VGG19, BERT, Adam at 1e-3, batches of 64, 50 epochs, and a 70/15/15 split.
#   altrans train paper --data data/coco --out runs/paper
#   altrans evaluate runs/paper/test.jsonl --policy runs/paper
# The paper gives no lengths or rates for the convex and RL phases, so those are ours.
network:
  encoder: google-bert/bert-base-cased
pictures:
  encoder: torchvision:vgg19
data: [data/coco]
held_out:
  share: 0.15
  test_share: 0.15
warm_start:
  epochs: 50
  learning_rate: 1.0e-3
  batch_sentences: 64
  weight_decay: 0
  evaluations: 10
convex:
  epochs: 5
  batch_sentences: 64
  weight_decay: 0
rl:
  epochs: 1
  episodes_per_update: 64
  estimator: sampled
  credit: sentence
