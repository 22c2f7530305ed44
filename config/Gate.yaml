# One agent must remove itself so that the other can escape. The best group reward is 0.91.
#   learn config/Gate.yaml --env practice:Gate --run-id gate
behaviors:
  Gate:
    trainer_type: poca
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.001
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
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
    max_steps: 50000
    time_horizon: 32
    summary_freq: 5000
