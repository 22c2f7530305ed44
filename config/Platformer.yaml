# Run and jump to the flag. A win returns 2.
#   learn config/Platformer.yaml --env practice:Platformer --run-id platformer
behaviors:
  Platformer:
    trainer_type: auto
    max_steps: 200000
