# Walk to a goal, with two masked discrete branches. The best return is about 0.89.
#   learn config/Fetch.yaml --env practice:Fetch --run-id fetch
behaviors:
  Fetch:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.0003
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      learning_rate_schedule: linear
    network_settings:
      normalize: false
      hidden_units: 128
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
        strength: 1.0
    max_steps: 50000
    time_horizon: 32
    summary_freq: 5000
