default_settings: {trainer_type: poca, self_play: {}, stop: {reward: 1}}
behaviors:
  Ppo:
    trainer_type: ppo
    network_settings: {memory: {}}
    reward_signals: {extrinsic: {}, curiosity: {}, rnd: {}, gail: {demo_path: a.demo}}
    behavioral_cloning: {demo_path: a.demo}
    transfer: {sensors: {eyes: {new: true}}}
  Sac: {trainer_type: sac}
  Dac: {trainer_type: dac}
  Auto: {trainer_type: auto, max_steps: 9}
environment_parameters:
  a: {sampler_type: gaussian, sampler_parameters: {}}
  b: {sampler_type: multirangeuniform, sampler_parameters: {}}
  c:
    curriculum:
      - {name: one, value: 1, completion_criteria: {behavior: Ppo}}
      - {name: two, value: {sampler_type: uniform, sampler_parameters: {}}}
search_space:
  time_horizon: [8, 16]
