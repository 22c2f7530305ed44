from sparring_envs.practice.cli import main

main()
