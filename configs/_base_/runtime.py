default_scope = 'mmdet'
custom_imports = dict(imports=['mmdet_omdet'])
runner_type = 'OmDetRunner'
custom_hooks = [dict(type='OmDetHook')]
default_hooks = dict(logger=dict(type='LoggerHook', interval=50))
env_cfg = dict(mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0))
visualizer = dict(type='DetLocalVisualizer', name='visualizer')
randomness = dict(seed=0, diff_rank_seed=True)
