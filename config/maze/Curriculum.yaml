# The maze, grown from 2 to 6 cells a side as the agent masters each size.
#   learn config/maze/Curriculum.yaml --env practice:Maze --run-id maze-curriculum
behaviors:
  Maze:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.01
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

environment_parameters:
  size:
    curriculum:
      - name: Tiny
        value: 2
        completion_criteria: &solved
          behavior: Maze
          measure: reward
          threshold: 0.9
          min_lesson_length: 200
      - name: Small
        value: 3
        completion_criteria: *solved
      - name: Medium
        value: 4
        completion_criteria: *solved
      - name: Large
        value: 5
        completion_criteria: *solved
      - name: Whole
        value: 6
