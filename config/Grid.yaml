# Reach the green square, seen through a camera. The best return is about 0.93.
#   learn config/Grid.yaml --env practice:Grid --run-id grid
behaviors:
  Grid:
    trainer_type: ppo
    hyperparameters:
      batch_size: 64
      buffer_size: 512
      learning_rate: 0.001
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      learning_rate_schedule: linear
    network_settings:
      normalize: false
      hidden_units: 128
      num_layers: 1
      vis_encode_type: simple
    reward_signals:
      extrinsic:
        gamma: 0.9
        strength: 1.0
    max_steps: 40000
    time_horizon: 8
    summary_freq: 4000
