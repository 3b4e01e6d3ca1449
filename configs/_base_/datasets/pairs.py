# What every dataset shares. The pipelines and the batch size come from the recipe, and the number
# of workers from the machine.
train_dataloader = dict(
    sampler=dict(type="ResumableSampler"),
    collate_fn=dict(type="stack_samples"),
    dataset=dict(type="PairDataset", data_root="data"),
)
test_dataloader = dict(
    batch_size=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="PairDataset", data_root="data", skip_missing=True, test_mode=True),
)
# Its type follows from `task`: "saliency", "shadow" or "portrait".
test_evaluator = dict()
test_cfg = dict(type="TestLoop")

# The fraction of the training set that is held out for validation. The papers train on all of it.
# None holds out a tenth of your own --images, and nothing of a published dataset.
holdout = None
