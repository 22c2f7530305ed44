behaviors:
  Ppo:
    trainer_type: ppo
    hyperparameters:
      batch_size: 16
      buffer_size: 64
    network_settings:
      hidden_units: 4
      num_layers: 1
      normalize: true
      memory:
        sequence_length: 4
        memory_size: 4
    max_steps: 1000
    time_horizon: 8
    summary_freq: 500
    reward_signals:
      extrinsic: {}
      rnd: &id002
        network_settings: &id001
          hidden_units: 4
          num_layers: 1
      gail:
        network_settings: *id001
        demo_path: stored.demo
    behavioral_cloning:
      demo_path: stored.demo
    keep_checkpoints: 1
  Sac:
    trainer_type: sac
    hyperparameters:
      batch_size: 16
      buffer_size: 200
      steps_per_update: 30
      save_replay_buffer: true
    network_settings:
      hidden_units: 4
      num_layers: 1
      normalize: true
    max_steps: 1000
    time_horizon: 8
    summary_freq: 500
    keep_checkpoints: 1
  Poca:
    trainer_type: poca
    hyperparameters:
      batch_size: 16
      buffer_size: 64
      normalize_rewards: true
      target_kl: 0.01
    network_settings:
      hidden_units: 4
      num_layers: 1
      normalize: true
    max_steps: 1000
    time_horizon: 8
    summary_freq: 500
    reward_signals:
      extrinsic: {}
      curiosity: *id002
    self_play:
      save_steps: 400
      team_change: 600
      window: 2
    keep_checkpoints: 1
  Dac:
    trainer_type: dac
    hyperparameters:
      batch_size: 16
      buffer_size: 200
      buffer_init_steps: 50
      steps_per_update: 30
      critic_units: 2
    network_settings:
      hidden_units: 4
      num_layers: 1
    max_steps: 1000
    summary_freq: 500
    keep_checkpoints: 1
environment_parameters:
  wall:
    curriculum:
    - name: First
      value: 1
      completion_criteria:
        behavior: Ppo
        measure: progress
        threshold: 0.05
    - name: Second
      value: 2
