import torch
from support.tiny_omdet import batch, sample
from torch.utils.data import DataLoader

from mmdet_omdet.datasets.parcel import collate_parcel


def test_a_workers_batch_arrives_whole_and_its_tensors_are_their_own():
    sent = batch(sample(('cat',), [[1, 2, 30, 40]], [0]), sample(('犬', 'dog'), shape=(7, 5)))
    sent['inputs'][0] = sent['inputs'][0].permute(0, 2, 1)
    sent['odd'] = [torch.tensor(True), torch.ones(3, dtype=torch.bfloat16)]
    items = [{key: values[index] for key, values in sent.items()} for index in range(2)]
    first, second = DataLoader(items * 2, 2, num_workers=1, collate_fn=collate_parcel)
    for tensor in (*first['inputs'], first['data_samples'][0].gt_instances.bboxes):
        tensor.zero_()
    assert first['data_samples'][0].gt_instances.labels.tolist() == [0]
    for key in ('inputs', 'odd'):
        torch.testing.assert_close(second[key], sent[key], rtol=0, atol=0)
    for ours, theirs in zip(second['data_samples'], sent['data_samples'], strict=True):
        assert ours.metainfo == theirs.metainfo
        torch.testing.assert_close(ours.gt_instances.to_dict(), theirs.gt_instances.to_dict())
