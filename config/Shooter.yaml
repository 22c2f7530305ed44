# Move, aim and shoot. A script returns 28.
#   learn config/Shooter.yaml --env practice:Shooter --run-id shooter
behaviors:
  Shooter:
    trainer_type: auto
    max_steps: 70000
