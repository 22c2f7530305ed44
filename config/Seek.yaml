# Go to the thing that the goal names, among a varying number. The best return is 0.69.
#   learn config/Seek.yaml --env practice:Seek --run-id seek
behaviors:
  Seek:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.0005
      beta: 0.001
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      learning_rate_schedule: linear
    network_settings:
      normalize: false
      hidden_units: 64
      num_layers: 2
      goal_conditioning_type: hyper
    reward_signals:
      extrinsic:
        gamma: 0.8
        strength: 1.0
    max_steps: 80000
    time_horizon: 16
    summary_freq: 5000
