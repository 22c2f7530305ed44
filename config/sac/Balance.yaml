# Balance with SAC, which needs fewer steps than PPO and more time for each.
#   learn config/sac/Balance.yaml --env practice:Balance --run-id balance-sac
behaviors:
  Balance:
    trainer_type: sac
    hyperparameters:
      batch_size: 128
      buffer_size: 50000
      buffer_init_steps: 500
      learning_rate: 0.001
      learning_rate_schedule: constant
      tau: 0.02
      steps_per_update: 8
      init_entcoef: 0.05
      save_replay_buffer: false
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
        strength: 1.0
    max_steps: 40000
    time_horizon: 32
    summary_freq: 2000
