"""The hook that connects OmDet to a Runner, ours or mmdet's own."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import IterBasedTrainLoop, Runner

from mmdet_omdet.datasets.catalog import PATH_FIELDS
from mmdet_omdet.datasets.dataset import OmDetDataset
from mmdet_omdet.datasets.stock import attach_names, parts_of, sampled_objects
from mmdet_omdet.engine.averaging import share_labels
from mmdet_omdet.engine.homes import HomeFinder
from mmdet_omdet.engine.past import after_training, described, recall
from mmdet_omdet.errors import UserError
from mmdet_omdet.evaluation.metric import OmDetMetric
from mmdet_omdet.models.interface import detector_of
from mmdet_omdet.models.warm_start import STORED_WORDS, fitting_weights
from mmdet_omdet.progress import note
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.checkpoint import Checkpoint, describe


def adopt_training_labels(runner: Runner) -> None:
    """Make the training data's class names the model's own labels."""
    if (detector := detector_of(runner.model)).reads_names:
        detector.text_encoder.adopt(attach_names(runner.train_dataloader.dataset))


@HOOKS.register_module()
class OmDetHook(Hook):
    """Gives the head the class names of any data set, converts Sparse R-CNN weights on loading,
    and makes checkpoints complete enough for ``omdet detect``. It keeps the model's ``History``
    in ``runner.history``, and an OmDet's ``HomeFinder`` in ``runner.home_finder``."""

    priority = 'ABOVE_NORMAL'  # An EMAHook must get the converted weights.
    _start: Checkpoint | None = None
    _is_prepared = False
    _home_finder: HomeFinder | None = None

    def before_train(self, runner: Any) -> None:
        """Name the training classes, and remember the training images."""
        adopt_training_labels(runner)
        share_labels(runner)
        reads_names = detector_of(runner.model).reads_names
        runner.home_finder = self._home_finder = HomeFinder(runner) if reads_names else None
        earlier = getattr(runner, 'history', None) or recall(self._start)
        runner.history = after_training(earlier, runner.train_dataloader.dataset)
        loop = runner.train_loop
        if isinstance(loop, IterBasedTrainLoop):
            # This loop starts its workers when it is built, before the data set had the names.
            loop.dataloader._iterator = None
            loop.dataloader_iterator = type(loop.dataloader_iterator)(loop.dataloader)

    def before_train_epoch(self, runner: Runner) -> None:
        """Tell the head what its images hold; not sooner, or a first validation would change."""
        if not self._is_prepared and (detector := detector_of(runner.model)).reads_names:
            detector.model.roi_head.expect(*sampled_objects(runner.train_dataloader.dataset))
            share_labels(runner)
            self._is_prepared = True

    def before_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        """What the data sets looked like to the old weights says nothing of the new ones."""
        if self._home_finder:
            self._home_finder.forget()

    def before_val(self, runner: Runner) -> None:
        """Name the validation classes, whose order may be another."""
        self._name_classes(runner, runner.val_dataloader.dataset)
        # Validating on classes that training lacks is a test of new words.
        self._set_head(runner, runner.val_evaluator, any_word=True)
        if self._home_finder:
            self._home_finder.update()

    def after_val(self, runner: Runner) -> None:
        """Let the head predict as usual."""
        for name, value in self._usual.items():
            setattr(detector_of(runner.model).model.roi_head, name, value)

    after_test = after_val

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        """Name the figures that there are, if a CheckpointHook is about to miss one."""
        figures = [key for key in metrics or () if key != 'report']
        for hook in runner.hooks if figures else ():
            wanted = hook.save_best if isinstance(hook, CheckpointHook) else None
            if missing := [key for key in wanted or () if key not in ('auto', *figures)]:
                raise UserError(f'save_best asks for {missing}. Choose from {figures}.')

    def before_test(self, runner: Runner) -> None:
        """Name the test classes."""
        self._name_classes(runner, runner.test_dataloader.dataset)
        self._set_head(runner, runner.test_evaluator)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Keep the weights that fit, and say which those are unless all do."""
        detector = detector_of(runner.model)
        model = detector.model
        self._start = described(checkpoint)
        weights = checkpoint.get('state_dict', checkpoint)
        taken, report = fitting_weights(model, weights)
        if is_main_process() and not len(taken) == len(weights) == len(model.state_dict()):
            note(f'Tensors from the checkpoint:\n{report}')
        if detector.reads_names:  # mmdet's modules convert their own old names.
            checkpoint['state_dict'] = taken
        else:
            weights.update(taken)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Add the config as plain data, the history, and the names of the outputs."""
        detector = detector_of(runner.model)
        loops = dict(train=runner.train_loop, val=runner.val_loop)
        data = {role: _sources_of(loop.dataloader.dataset) for role, loop in loops.items() if loop}
        meta = checkpoint['meta']
        meta['omdet'] = describe(
            runner.cfg, detector.stored_config(to_plain(runner.cfg.model)), data
        )
        meta['omdet']['images'] = runner.history.stored()
        if detector.reads_names:
            meta['dataset_meta'] = dict(classes=detector.labels, palette='random')
        # last.pth is written often, and must not wait for anything that could fail.
        if self._home_finder and 'progress' not in checkpoint and self._home_finder.update():
            state = detector.model.state_dict()
            (key,) = (key for key in state if key.endswith(STORED_WORDS))
            checkpoint['state_dict'][key] = state[key]

    def _set_head(self, runner: Runner, evaluator: Any, **settings: bool) -> None:
        self._usual = {}
        if (detector := detector_of(runner.model)).reads_names:
            ours = [metric for metric in evaluator.metrics if isinstance(metric, OmDetMetric)]
            settings['also_merged'] = any(metric.merged for metric in ours)
            for name, value in settings.items():
                self._usual[name] = getattr(detector.model.roi_head, name)
                setattr(detector.model.roi_head, name, value)

    def _name_classes(self, runner: Runner, dataset: Any) -> None:
        if detector_of(runner.model).answers_by_name:
            classes = tuple(attach_names(dataset)[0])
            meta = runner.visualizer.dataset_meta or {}
            runner.visualizer.dataset_meta = meta | dict(classes=classes)


def _sources_of(dataset: Any) -> list[dict[str, Any]]:
    """The sources of our data sets in ``dataset``, valid from any working directory."""
    sources = [asdict(part.source) for part in parts_of(dataset) if isinstance(part, OmDetDataset)]
    return [
        source | {key: str(Path(source[key]).resolve()) for key in PATH_FIELDS if source[key]}
        for source in sources
    ]
