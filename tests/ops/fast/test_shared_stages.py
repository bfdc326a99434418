from dataclasses import replace

import torch
from support.detectors import with_checkpoint, zoo_entry

from mmdet_omdet.ranking.features.joint import describe_jointly
from mmdet_omdet.ranking.features.loading import load_extractor


def test_equal_stems_run_once_and_the_features_stay_the_same(scene, tmp_path):
    changes = {
        'first': (),
        'same stem': (),
        'other pixels': ('model.data_preprocessor.bgr_to_rgb=False',),
        'other stem': ('model.backbone.frozen_stages=-1',),
    }
    entries = [
        with_checkpoint(
            replace(zoo_entry('retinanet_r18'), name=name, cfg_options=options), tmp_path
        )
        for name, options in changes.items()
    ]
    extractors = [load_extractor(entry, 'cpu') for entry in entries]
    alone = [extractor(*scene.inputs) for extractor in extractors]

    ran = []
    for name, extractor in zip(changes, extractors, strict=True):
        stem = extractor.backbone.model.layer1[0]
        stem.register_forward_hook(lambda *_, name=name: ran.append(name))
    together = [own for (own,) in describe_jointly(extractors, *scene.inputs, None)]
    torch.testing.assert_close(together, alone, rtol=0, atol=0)
    assert sorted(ran) == ['first', 'other pixels', 'other stem']
    assert not torch.equal(alone[0], alone[1])
