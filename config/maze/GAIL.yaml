# The maze, learned from a recording of an expert.
#   sparring-practice --game Maze --record demos/Maze.demo
#   learn config/maze/GAIL.yaml --env practice:Maze --run-id maze-gail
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
      gail:
        gamma: 0.9
        strength: 0.1
        learning_rate: 0.001
        use_actions: true
        demo_path: demos/Maze.demo
        network_settings:
          hidden_units: 32
