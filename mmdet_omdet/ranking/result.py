"""A finished ranking. ``ranking.json`` holds these records under the same names."""

from dataclasses import dataclass, field

from mmdet_omdet.ranking.agreement import Agreement

FORMAT_VERSION = 1

# The scores that can order a ranking. The first is the default.
ORDERS = ('head_score', 'det_logme')

TITLES = {
    'head_score': 'Head score',
    'det_logme': 'Det-LogME',
    'u_logme': 'U-LogME',
    'iou_logme': 'IoU-LogME',
    'logme': 'LogME',
    'sfda': 'SFDA',
    'knas': 'KNAS',
    'coco_ap': 'COCO AP',
    'parameters': 'Model size',
    'border_norm': 'LogME, corners in [0, 1]',
    'center_norm': 'LogME, centre and size in [0, 1]',
    'joint_coordinates': 'The same, coordinates fitted jointly',
}


@dataclass
class RankedModel:
    """One model of the zoo.

    Attributes:
        rank: From 1, by ``Ranking.ordered_by``. Tied models share one.
        intervals: 95% bounds of the head score and the four LogME scores; empty for one image.
        ablations: The steps from LogME to U-LogME (Tables 4 and 5 of the paper).
        not_applicable: Why a score is absent from ``scores``.
        parameters, gflops: Of backbone and neck, on a typical image of the target.
        truth: Fine-tuned mAP in 0..1, where given.
    """

    name: str
    rank: int
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    chance_best: float | None
    ablations: dict[str, float]
    not_applicable: dict[str, str]
    channels: int
    parameters: int
    gflops: float
    scheme: str | None = None
    source_dataset: str | None = None
    type: str | None = None
    source_ap: float | None = None
    truth: float | None = None


@dataclass
class Skipped:
    name: str
    reason: str


@dataclass
class TargetSummary:
    """The data that was ranked on.

    Attributes:
        images: How many were used, of the ``available_images`` that have an object.
        classes: Objects per class in those images.
        object_sizes: Objects per range of the square root of their area, after the resize.
    """

    name: str
    format: str
    split: str
    images: int
    available_images: int
    objects: int
    resize: str
    typical_size: tuple[int, int]
    classes: dict[str, int]
    object_sizes: dict[str, int]
    problems: list[str]


@dataclass
class Evaluation:
    """Agreement with fine-tuned mAP.

    Attributes:
        rankings: Of each score, and of the static rankings ``coco_ap`` and ``parameters``.
        ablations: Of each step from LogME to Det-LogME.
        mu: Of Det-LogME under each weight of IoU-LogME.
    """

    rankings: dict[str, Agreement]
    ablations: dict[str, Agreement]
    mu: dict[str, Agreement]


@dataclass
class FineTuning:
    """The config that fine-tunes the winner, and the command that runs it."""

    model: str
    config: str
    command: str


@dataclass
class Ranking:
    """The models, best first.

    Attributes:
        ordered_by: The score that gives the ranks, the chances and the leaders.
        leaders: The winner and the models that cannot be told apart from it.
        verdict: What to conclude, in words.
        notes: What limits that conclusion.
    """

    target: TargetSummary
    mu: float
    ordered_by: str
    models: list[RankedModel]
    skipped: list[Skipped]
    leaders: list[str]
    verdict: str
    notes: list[str] = field(default_factory=list)
    evaluation: Evaluation | None = None
    finetune: FineTuning | None = None
    folder: str | None = None
    format_version: int = FORMAT_VERSION

    @property
    def score_names(self) -> list[str]:
        """The scores that at least one model has, in the order in which they are shown."""
        names = dict.fromkeys([self.ordered_by, *TITLES])
        return [name for name in names if any(name in model.scores for model in self.models)]
