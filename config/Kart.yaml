# Drive a kart round a circuit. A script returns 57.
#   learn config/Kart.yaml --env practice:Kart --run-id kart
behaviors:
  Kart:
    trainer_type: auto
    max_steps: 70000
