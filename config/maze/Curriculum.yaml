# The maze, grown from 2 to 6 cells a side as the agent masters each size.
#   learn config/maze/Curriculum.yaml --env practice:Maze --run-id maze-curriculum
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

environment_parameters:
  size:
    curriculum:
      - name: Size 2
        value: 2
        completion_criteria: &solved
          behavior: Maze
          measure: reward
          threshold: 0.8
          min_lesson_length: 50
      - name: Size 3
        value: 3
        completion_criteria: *solved
      - name: Size 3.6
        value: 3.6
        completion_criteria: *solved
      - name: Size 4.1
        value: 4.1
        completion_criteria: *solved
      - name: Size 4.6
        value: 4.6
        completion_criteria: *solved
      - name: Size 5
        value: 5
        completion_criteria: *solved
      - name: Size 5.4
        value: 5.4
        completion_criteria: *solved
      - name: Size 5.7
        value: 5.7
        completion_criteria: *solved
      - name: Size 6
        value: 6
