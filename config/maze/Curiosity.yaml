# The maze, explored through a reward for surprise.
#   learn config/maze/Curiosity.yaml --env practice:Maze --run-id maze-curiosity
behaviors:
  Maze:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.03
      learning_rate_schedule: constant
    network_settings:
      hidden_units: 64
      num_layers: 2
    max_steps: 200000
    time_horizon: 64
    summary_freq: 10000
    reward_signals:
      extrinsic:
        gamma: 0.97
      curiosity:
        gamma: 0.9
        strength: 0.3
        learning_rate: 0.001
        network_settings:
          hidden_units: 32
