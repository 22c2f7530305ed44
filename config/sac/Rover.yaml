# Rover with SAC, which needs fewer steps than PPO and more time for each.
#   learn config/sac/Rover.yaml --env practice:Rover --run-id rover-sac
behaviors:
  Rover:
    trainer_type: sac
    hyperparameters:
      batch_size: 128
      buffer_size: 50000
      buffer_init_steps: 500
      learning_rate: 0.001
      learning_rate_schedule: constant
      tau: 0.02
      steps_per_update: 8
      init_entcoef: 0.03
      save_replay_buffer: false
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.8
        strength: 1.0
    max_steps: 30000
    time_horizon: 32
    summary_freq: 2000
