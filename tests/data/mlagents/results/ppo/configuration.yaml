default_settings: null
behaviors:
  Ppo:
    trainer_type: ppo
    hyperparameters:
      batch_size: 16
      buffer_size: 64
      learning_rate: 0.0003
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      shared_critic: false
      learning_rate_schedule: linear
      beta_schedule: linear
      epsilon_schedule: linear
    checkpoint_interval: 500000
    network_settings:
      normalize: true
      hidden_units: 8
      num_layers: 2
      vis_encode_type: simple
      memory:
        sequence_length: 4
        memory_size: 8
      goal_conditioning_type: hyper
      deterministic: false
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
      rnd:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: true
          hidden_units: 8
          num_layers: 1
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
        learning_rate: 0.0001
        encoding_size: null
      gail:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: true
          hidden_units: 8
          num_layers: 1
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
        learning_rate: 0.0003
        encoding_size: null
        use_actions: false
        use_vail: true
        demo_path: stored.demo
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 300
    time_horizon: 8
    summary_freq: 100
    threaded: false
    self_play: null
    behavioral_cloning: null
  Shared:
    trainer_type: ppo
    hyperparameters:
      batch_size: 16
      buffer_size: 64
      learning_rate: 0.0003
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      shared_critic: true
      learning_rate_schedule: linear
      beta_schedule: linear
      epsilon_schedule: linear
    checkpoint_interval: 500000
    network_settings:
      normalize: true
      hidden_units: 8
      num_layers: 2
      vis_encode_type: fully_connected
      memory: null
      goal_conditioning_type: hyper
      deterministic: false
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
      curiosity:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: true
          hidden_units: 8
          num_layers: 1
          vis_encode_type: fully_connected
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
        learning_rate: 0.0003
        encoding_size: null
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 300
    time_horizon: 8
    summary_freq: 100
    threaded: false
    self_play: null
    behavioral_cloning: null
  Sac:
    trainer_type: sac
    hyperparameters:
      learning_rate: 0.01
      learning_rate_schedule: constant
      batch_size: 16
      buffer_size: 1000
      buffer_init_steps: 0
      tau: 0.005
      steps_per_update: 10.0
      save_replay_buffer: false
      init_entcoef: 1.0
      reward_signal_steps_per_update: 10.0
    checkpoint_interval: 500000
    network_settings:
      normalize: true
      hidden_units: 8
      num_layers: 2
      vis_encode_type: simple
      memory: null
      goal_conditioning_type: hyper
      deterministic: false
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 300
    time_horizon: 8
    summary_freq: 100
    threaded: false
    self_play: null
    behavioral_cloning: null
  Poca:
    trainer_type: poca
    hyperparameters:
      batch_size: 16
      buffer_size: 64
      learning_rate: 0.0003
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      learning_rate_schedule: linear
      beta_schedule: linear
      epsilon_schedule: linear
    checkpoint_interval: 500000
    network_settings:
      normalize: true
      hidden_units: 8
      num_layers: 2
      vis_encode_type: simple
      memory:
        sequence_length: 4
        memory_size: 8
      goal_conditioning_type: hyper
      deterministic: false
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 300
    time_horizon: 8
    summary_freq: 100
    threaded: false
    self_play:
      save_steps: 100
      team_change: 500
      swap_steps: 2000
      window: 10
      play_against_latest_model_ratio: 0.5
      initial_elo: 1200.0
    behavioral_cloning: null
env_settings:
  env_path: odd game.x86_64
  env_args:
  - plan.json
  base_port: 40779
  num_envs: 1
  num_areas: 1
  timeout_wait: 60
  seed: 1
  max_lifetime_restarts: 10
  restarts_rate_limit_n: 1
  restarts_rate_limit_period_s: 60
engine_settings:
  width: 84
  height: 84
  quality_level: 5
  time_scale: 20
  target_frame_rate: -1
  capture_frame_rate: 60
  no_graphics: false
  no_graphics_monitor: false
environment_parameters:
  size:
    curriculum:
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: 1
          value: 1
      name: First
      completion_criteria:
        behavior: Ppo
        measure: progress
        min_lesson_length: 0
        signal_smoothing: true
        threshold: 0.5
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: 2
          value: 2
      name: Second
      completion_criteria: null
checkpoint_settings:
  run_id: ppo
  initialize_from: null
  load_model: false
  resume: false
  force: false
  train_model: false
  inference: false
  results_dir: results
torch_settings:
  device: cpu
debug: false
