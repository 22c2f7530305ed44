# Follow a pose with 39 joints. The best return is 10.
#   learn config/Puppet.yaml --env practice:Puppet --run-id puppet
behaviors:
  Puppet:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 4096
      learning_rate: 0.0005
      beta: 0.001
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      learning_rate_schedule: linear
    network_settings:
      normalize: true
      hidden_units: 256
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.8
        strength: 1.0
    max_steps: 300000
    time_horizon: 100
    summary_freq: 20000
