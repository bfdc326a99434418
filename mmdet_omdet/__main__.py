"""``python -m mmdet_omdet`` is ``omdet``, for launchers such as torchrun."""

from mmdet_omdet.cli.main import main

raise SystemExit(main())
