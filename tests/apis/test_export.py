import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from support.faults import contents
from support.runs import omdet
from support.tiny_omdet import LEARNED

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.export_files import check_export
from mmdet_omdet.apis.train import train
from mmdet_omdet.formats import load_image


@pytest.mark.usefixtures('float32')
@pytest.mark.parametrize('proposals', ['dense', 'learned'])
def test_the_graph_follows_labels_chosen_after_the_export(trained, tmp_path, proposals):
    run = trained / 'run'
    if proposals == 'learned':
        changes = {f'model.{key}': value for key, value in LEARNED.items()}
        changes['model.roi_head.num_blocks'] = 1
        changes['model.roi_head.block.interaction'] = 'cross_attention'
        options = dict(data=[trained / 'pets'], steps=4, size=96, cfg_options=changes)
        run = train('omdet_nano', work_dir=tmp_path, **options).work_dir
    assert omdet('export', run, '--out', tmp_path / 'model.onnx', '--shape', 64, 96) == 0
    check_export(tmp_path / 'model.onnx')  # An export may replace an earlier one.
    session = onnxruntime.InferenceSession(tmp_path / 'model.onnx')
    inferencer = OmDetInferencer(run)
    assert tuple(np.load(tmp_path / 'model.labels.npz')['names']) == inferencer.labels

    padded = load_image(trained / 'marks' / 'val' / 'images' / 'val_000.jpg')
    pixels = padded[:58].copy()  # The graph must disregard what lies beyond `size`.
    for labels in (['dog'], ['zebra', 'cat', 'a bus', 'tree', 'dog']):
        inputs = dict(image=padded, size=np.array(pixels.shape[:2]))
        boxes, scores = session.run(
            None, inputs | dict(label_features=inferencer.label_features(labels))
        )
        expected = inferencer(pixels, labels)['predictions'][0]
        query, label = np.unravel_index(scores.argmax(), scores.shape)
        assert scores.shape[1] == len(labels)
        assert label == expected['labels'][0]
        assert scores[query, label] == pytest.approx(expected['scores'][0], abs=1e-4)
        for box in expected['bboxes'][:5]:
            assert np.abs(boxes - box).max(1).min() < 0.01


@pytest.mark.parametrize('kind', ['the checkpoint', 'another graph', 'other arrays'])
def test_an_export_replaces_no_other_file(trained, tmp_path, capsys, kind):
    model, out = trained / 'run', tmp_path / 'model.onnx'
    if kind == 'the checkpoint':
        model = shutil.copy(model / 'model.pth', out)
    elif kind == 'another graph':
        onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], 'theirs', [], [])), out)
    else:
        np.savez(tmp_path / 'model.labels.npz', labels=[1, 2])
    before = contents(tmp_path)
    assert omdet('export', model, '--out', out) == 1
    assert 'not from an earlier export' in capsys.readouterr().err
    assert contents(tmp_path) == before
