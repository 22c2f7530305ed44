# Steer and choose a gear, with hybrid actions. The best return is 0.8.
#   learn config/Rover.yaml --env practice:Rover --run-id rover
behaviors:
  Rover:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.0005
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      learning_rate_schedule: linear
    network_settings:
      normalize: true
      hidden_units: 128
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
        strength: 1.0
    max_steps: 60000
    time_horizon: 32
    summary_freq: 5000
