# Plain PPO never finds this maze's only reward. The files in maze/ show four ways that do.
#   learn config/Maze.yaml --env practice:Maze --run-id maze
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
