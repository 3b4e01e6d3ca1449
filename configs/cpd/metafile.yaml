Collections:
- Name: CPD
  Paper:
    Title: Cascaded Partial Decoder for Fast and Accurate Salient Object Detection
    URL: https://arxiv.org/abs/1904.08739
  README: configs/cpd/README.md
Models: []
