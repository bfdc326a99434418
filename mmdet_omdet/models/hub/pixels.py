"""From an image to what a hub detector sees, by the detector's own image processor."""

from dataclasses import dataclass
from typing import Any

from mmdet.models.utils import samplelist_boxtype2tensor
from mmdet.structures import DetDataSample
from mmengine.model import BaseDataPreprocessor
from torch import Tensor


class SamplesToDevice(BaseDataPreprocessor):
    """Leaves the images as they are, on the CPU, where an image processor works."""

    def forward(self, data: dict, training: bool = False) -> dict:
        samples: Any = self.cast_data(data['data_samples'])
        samplelist_boxtype2tensor(samples)
        return dict(inputs=data['inputs'], data_samples=samples)


@dataclass
class View:
    """An image as the network's input.

    Attributes:
        pixels: (3, H, W), normalised.
        frame: (4,) width, height, width and height of that input, in the image's pixels. It is
            larger than the image where the processor pads.
    """

    pixels: Tensor
    frame: Tensor
    sample: DetDataSample


class Viewer:
    """An image that the pipeline has resized keeps that longest side, to a multiple of ``step``.

    Any other gets the size that the detector was trained at.
    """

    def __init__(self, processor: Any, step: int) -> None:
        self.processor, self.step = processor, step

    def __call__(self, image: Tensor, sample: DetDataSample) -> View:
        """``image`` is (3, h, w) BGR."""
        height, width = image.shape[1:]
        options = self._sizing(height, width) if 'scale_factor' in sample else {}
        output = self.processor(
            image.flip(0).cpu(), return_tensors='pt', input_data_format='channels_first', **options
        )
        frame = [max(height, width)] * 2 if self._pads_to_square else [width, height]
        if (mask := output.get('pixel_mask')) is not None:
            frame = [width / mask[0, 0].float().mean(), height / mask[0, :, 0].float().mean()]
        pixels = output['pixel_values'][0]
        return View(pixels, pixels.new_tensor(frame * 2), sample)

    @property
    def _pads_to_square(self) -> bool:
        return type(self.processor).__name__.startswith('Owlv2') and self.processor.do_pad

    def _sizing(self, height: int, width: int) -> dict[str, Any]:
        own, sides = self.processor.size, [height, width]
        if own.get('height'):
            shape = own['height'], own['width']
            sides = [side * max(height, width) / max(shape) for side in shape]
        height, width = (max(round(side / self.step), 1) * self.step for side in sides)
        unpadded = dict(do_pad=False) if getattr(self.processor, 'pad_size', None) else {}
        return dict(size=dict(height=height, width=width), **unpadded)
