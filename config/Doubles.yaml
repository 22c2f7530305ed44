# Two against two, with a group reward and self-play. The best winner's reward is 0.9.
#   learn config/Doubles.yaml --env practice:Doubles --run-id doubles
behaviors:
  Doubles:
    trainer_type: poca
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.002
      beta: 0.005
      epsilon: 0.2
      lambd: 0.3
      num_epoch: 3
      learning_rate_schedule: constant
    network_settings:
      normalize: false
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.7
        strength: 1.0
    max_steps: 120000
    time_horizon: 32
    summary_freq: 5000
    self_play:
      save_steps: 2000
      team_change: 10000
      swap_steps: 500
      window: 5
      play_against_latest_model_ratio: 0.5
      initial_elo: 1200
