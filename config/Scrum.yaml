# Two pairs push a ball, seen through 336 observations, with a group reward and self-play.
#   learn config/Scrum.yaml --env practice:Scrum --run-id scrum
behaviors:
  Scrum:
    trainer_type: poca
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.0005
      beta: 0.005
      epsilon: 0.2
      lambd: 0.8
      num_epoch: 3
      learning_rate_schedule: constant
    network_settings:
      normalize: false
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
        strength: 1.0
    max_steps: 60000
    time_horizon: 32
    summary_freq: 5000
    self_play:
      save_steps: 2000
      team_change: 10000
      swap_steps: 500
      window: 5
      play_against_latest_model_ratio: 0.5
      initial_elo: 1200
